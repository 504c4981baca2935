//! All that is known of one checkpoint.

use backspool::conversation::{Style, Transcript};
use backspool::folder::Listing;
use backspool::{Checkpoint, Kind, Result};
use maud::{Markup, html};

use super::frame;
use super::view::View;

pub fn render(view: &View, checkpoint: &Checkpoint) -> Result<Markup> {
    let (version, is_chat) = (checkpoint.version(), view.info.kind == Kind::Conversation);
    let style: Style = checkpoint.metadata().ok().flatten().filter(|_| is_chat).unwrap_or_default();
    let git = Listing::of(checkpoint).git().ok().flatten();
    let facts = [
        (
            "Description",
            version.map(|version| version.description.clone()).filter(|text| !text.is_empty()),
        ),
        ("Tone", style.tone),
        ("Length", style.length),
        ("Messages", is_chat.then(|| Transcript::at(checkpoint).message_count().to_string())),
        ("Git branch", git.clone().and_then(|git| git.branch)),
        ("Git commit", git.and_then(|git| git.commit)),
        ("Made by", Some(checkpoint.reason().label().to_owned())),
        ("Id", Some(checkpoint.id().to_string())),
    ];
    Ok(html! {
        div.sheet {
            h3 { bdi { (frame::name_of(checkpoint)) } }
            dl {
                dt { "Saved" } dd { (frame::time(checkpoint.created_at())) }
                @for (name, value) in checkpoint.metrics() { dt { (name) } dd { (value) } }
                @for (name, value) in facts { @if let Some(value) = value { dt { (name) } dd { (value) } } }
            }
            @if let Some(line) = view.way_back(checkpoint) {
                p { "To go back to it, run:" }
                (frame::command(&line))
            }
        }
    })
}
