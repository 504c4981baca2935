//! A graph's channels, a run's tensors, and plain state.

use backspool::contents::Contents;
use backspool::{Checkpoint, Json, Members, Result};
use maud::{Markup, html};
use serde_json::Value;

use super::view::View;
use super::{chat, frame};

/// The most items shown of a list: its last.
const ITEMS: usize = 50;

pub fn render(view: &View, checkpoint: &Checkpoint) -> Result<Markup> {
    let slots = Contents::read_ends(view.info.kind, checkpoint, ITEMS)?;
    Ok(html! {
        @if slots.is_empty() { (frame::nothing("It holds nothing yet.")) }
        @for (place, (name, (left_out, contents))) in slots.iter().enumerate() {
            h3 { (name) }
            @if *left_out > 0 { p.quiet { (frame::count(*left_out, "earlier item")) " not shown" } }
            @match contents {
                Contents::Items(items) => @for (index, one) in items.iter().enumerate() {
                    (item(&Json::of(one), &format!("value-{place}-{index}")))
                },
                other => (json(&Json::of(other))),
            }
        }
    })
}

/// As a message, if it is one.
pub fn item(value: &Json, id: &str) -> Markup {
    match value.decode::<Members>().filter(|members| members.contains_key("role")) {
        Some(members) => chat::message(&members.into(), id, &html! {}),
        None => json(value),
    }
}

pub fn json(value: &Json) -> Markup {
    /// What fits on a line is left on one.
    const LINE: usize = 100;
    let is_spread = (LINE..frame::LONGEST).contains(&value.as_str().len());
    let nested =
        is_spread.then(|| value.decode::<Value>()).flatten().filter(|parsed| !parsed.is_string());
    frame::verbatim(&nested.map_or_else(|| value.to_text(), |parsed| format!("{parsed:#}")))
}
