//! How two checkpoints differ.

use backspool::compare::{Difference, ItemChange, Words, compare};
use backspool::conversation::slot;
use backspool::training::TensorChange;
use backspool::{Checkpoint, Json, Result};
use maud::{Markup, html};

use super::curves::figure;
use super::view::View;
use super::{files, frame, values};

/// The most items shown of one slot's difference.
const MOST: usize = 100;

/// The bytes shown on either side of a change to a long text.
const AROUND: usize = 1500;

/// A version is compared with the one before it, and any other checkpoint with its parent.
pub fn made_by(view: &View, checkpoint: &Checkpoint) -> Result<Markup> {
    let before = match (checkpoint.version(), checkpoint.parent()) {
        (Some(version), _) => view.thread.versions_before(version.number).next().transpose()?,
        (None, parent) => parent.map(|id| view.thread.owner().find(id)).transpose()?.flatten(),
    };
    between(view, before.as_ref(), checkpoint)
}

pub fn between(view: &View, old: Option<&Checkpoint>, new: &Checkpoint) -> Result<Markup> {
    let Some(old) = old else { return Ok(frame::nothing("Nothing comes before this.")) };
    let mut slots = compare(view.info.kind, old, new)?.slots;
    slots.retain(|diff| {
        view.session.is_none() || ![slot::STEPS, slot::CHANGED_FILES].contains(&&*diff.slot)
    });
    Ok(html! {
        p.quiet { "From " bdi { (frame::name_of(old)) } " to " bdi { (frame::name_of(new)) } }
        @if slots.is_empty() { (frame::nothing("They are the same.")) }
        @for (place, diff) in slots.iter().enumerate() {
            h3 { (diff.slot) }
            @match &diff.difference {
                Difference::Words(stretches) => (words(stretches)),
                Difference::Items(changes) => (items(changes, place)),
                Difference::Files(changes) => (files::patches(changes, old, new)?),
                Difference::Tensors(changes) => (tensors(changes)),
            }
        }
    })
}

pub fn words(stretches: &[Words]) -> Markup {
    let clipped = |text| {
        let (shown, note) = frame::clip(text);
        html! { (shown) (note) }
    };
    html! {
        div.words { @for stretch in stretches {
            @match stretch {
                Words::Same(text) if text.len() > 3 * AROUND => {
                    (text[..text.floor_char_boundary(AROUND)])
                    span.more { "Unchanged text is left out" }
                    (text[text.floor_char_boundary(text.len() - AROUND)..])
                }
                Words::Same(text) => (text),
                Words::Removed(text) => del { (clipped(text)) },
                Words::Added(text) => ins { (clipped(text)) },
            }
        } }
    }
}

fn items(changes: &[ItemChange], slot: usize) -> Markup {
    let all = changes.iter().flat_map(|change| {
        change
            .removed
            .iter()
            .map(|item| (false, item))
            .chain(change.added.iter().map(|item| (true, item)))
    });
    html! {
        @for (place, (is_new, item)) in all.clone().take(MOST).enumerate() {
            @let shown = values::item(&Json::of(item), &format!("change-{slot}-{place}"));
            @if is_new { ins.item { (shown) } } @else { del.item { (shown) } }
        }
        @if let more @ 1.. = all.count().saturating_sub(MOST) { (frame::nothing(&format!("And {more} more."))) }
    }
}

fn tensors(changes: &[TensorChange]) -> Markup {
    html! {
        table.listing {
            thead { tr { th { "Tensor" } th.figure { "Elements changed" } th.figure { "By up to" } th.figure.wide { "Relative" } } }
            tbody { @for change in changes { tr {
                td { code { (change.name) } }
                td.figure { @match (change.changed, &change.old, &change.new) {
                    (Some(share), ..) => (format!("{:.1}%", share * 100.0)),
                    (_, None, _) => "added",
                    (.., None) => "removed",
                    _ => "reshaped",
                } }
                td.figure { (change.max_difference.map(figure).unwrap_or_default()) }
                td.figure.wide { (change.relative_difference.map(figure).unwrap_or_default()) }
            } } }
        }
    }
}
