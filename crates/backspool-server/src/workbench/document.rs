//! A conversation's document.

use backspool::compare::compare_words;
use backspool::conversation::{Transcript, slot};
use backspool::{Checkpoint, Result};
use maud::{Markup, html};

use super::{changes, frame, markdown};

/// `editor.js` fills it in: HTML would not carry every character as it is.
pub fn editor() -> Markup {
    html! {
        div #editor {
            textarea #text aria-label="Document" placeholder="Write in Markdown. It saves as you type." readonly {}
        }
        p #saved.quiet role="status" {}
    }
}

pub fn conflict() -> Markup {
    html! {
        div #conflict.banner.warning role="alert" hidden {
            p { "The document was changed elsewhere while you were typing. Neither text has been overwritten." }
            button data-action="keep-mine" { "Keep mine" }
            button data-action="take-theirs" { "Take theirs" }
            details { summary { "Their text" } pre #theirs {} }
        }
    }
}

pub fn preview(checkpoint: &Checkpoint) -> Result<Markup> {
    let text = checkpoint.slot(slot::DOCUMENT).text()?;
    Ok(
        html! { @if text.is_empty() { (frame::nothing("The document is empty.")) } @else { div.sheet { (markdown::render(&text)) } } },
    )
}

/// The chat beside it shows the messages as they were, so here they are only counted.
pub fn against(then: &Checkpoint, now: Option<&Checkpoint>) -> Result<Markup> {
    let text = |checkpoint: &Checkpoint| checkpoint.slot(slot::DOCUMENT).text();
    let (old, new) = (text(then)?, now.map(text).transpose()?.unwrap_or_default());
    let messages = |checkpoint| Transcript::at(checkpoint).message_count();
    Ok(html! {
        div.sheet {
            p.quiet {
                @if old == new { "The document is the same now. " } @else { del { "Only then" } " " ins { "Only now" } " · " }
                (frame::count(messages(then), "message")) " then, " (now.map_or(0, messages)) " now."
            }
            (changes::words(&compare_words(&old, &new)))
        }
    })
}
