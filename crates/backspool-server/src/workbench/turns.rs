//! A coding agent's prompts, and what each did to the files.

use backspool::{Checkpoint, Result, plain_text};
use backspool_agents::Session;
use maud::{Markup, html};

use super::view::View;
use super::{files, frame};

const PROMPTS: usize = 20;

/// How many of a prompt's files its card names.
const FILES: usize = 5;

pub fn list(view: &View, session: &Session) -> Result<Markup> {
    let turns = session.turns_before(view.address.below.unwrap_or(u32::MAX), PROMPTS)?;
    let link = |below| view.address.with(|to| to.below = below);
    Ok(html! {
        @if view.address.below.is_some() { a.more href=(link(None)) { "Newest prompts" } }
        @if turns.is_empty() { (frame::nothing("There are no prompts here.")) }
        @for turn in &turns {
            @let is_chosen = view.is_chosen(&turn.end) || view.is_chosen(&turn.prompt.checkpoint);
            article.card.chosen[is_chosen] {
                a.title href=(view.address.moved_to(Some(&turn.end)).url()) aria-current=[is_chosen.then_some("true")] {
                    bdi { @match plain_text::brief(&turn.prompt.text()?) { text if text.is_empty() => "(no words)", text => (text) } }
                }
                p.quiet { (frame::time(turn.prompt.checkpoint.created_at())) " · " (frame::count(turn.changes.len(), "file")) }
                ul.paths { @for change in turn.changes.iter().take(FILES) { li { code { (change.path) } } } }
            }
        }
        @if let Some(last) = turns.get(PROMPTS - 1) {
            a.more href=(link(Some(last.prompt.checkpoint.id().position()))) { "Older prompts" }
        }
    })
}

/// The patches of the turn that `checkpoint` is in.
pub fn changes(view: &View, checkpoint: &Checkpoint) -> Result<Markup> {
    let turn = view.session.as_ref().map(|session| session.turn_of(checkpoint)).transpose()?;
    let Some(turn) = turn.flatten() else {
        return Ok(frame::nothing("No prompt comes before this."));
    };
    Ok(html! {
        h3 { (plain_text::brief(&turn.prompt.text()?)) }
        @if turn.changes.is_empty() { (frame::nothing("No change to a file was recorded for this prompt.")) }
        (files::patches(&turn.changes, &turn.prompt.checkpoint, &turn.end)?)
    })
}
