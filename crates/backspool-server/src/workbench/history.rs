//! The history panel: versions as cards, with the other checkpoints folded away between them.
//! It reads only what it lists, however long the history is.

use std::ops::Range;

use backspool::{Checkpoint, Kind, Reason, Result, Version, plain_text};
use maud::{Markup, html};

use super::address::Tab;
use super::rail::Rail;
use super::view::View;
use super::{frame, turns};

const VERSIONS: usize = 30;
const CHECKPOINTS: usize = 40;

pub fn render(view: &View) -> Result<Markup> {
    if let Some(session) = &view.session {
        return turns::list(view, session);
    }
    let versions = view.thread.versions_before(view.address.versions_below.unwrap_or(u32::MAX));
    let versions: Vec<Checkpoint> = versions.take(VERSIONS + 1).collect::<Result<_>>()?;
    let floor = |place: usize| versions.get(place).map_or(0, |version| version.id().position()) + 1;
    let older = versions.get(VERSIONS).and_then(Checkpoint::version).map(|next| next.number + 1);
    Ok(html! {
        @if view.address.versions_below.is_some() {
            a.more href=(view.address.with(|to| to.versions_below = None)) { "Newest versions" }
        } @else {
            (present(view))
            (fold(view, floor(0)..view.info.newest.position() + 1)?)
        }
        @for (place, checkpoint) in versions.iter().take(VERSIONS).enumerate() {
            @if let Some(version) = checkpoint.version() { (card(view, checkpoint, version)) }
            (fold(view, floor(place + 1)..checkpoint.id().position())?)
        }
        @if older.is_some() {
            a.more href=(view.address.with(|to| to.versions_below = older)) { "Older versions" }
        }
    })
}

fn present(view: &View) -> Markup {
    let undo = match view.head.as_ref().map(Checkpoint::reason).filter(|_| view.restores_here()) {
        Some(Reason::Restore(_)) => Some("Undo restore"),
        Some(Reason::Undo(_)) => Some("Take back the undo"),
        _ => None,
    };
    html! {
        div.card.now.chosen[view.chosen.is_none()] {
            a.title href=(view.address.moved_to(None).url()) { @if view.is_editable() { "Now" } @else { "Latest" } }
            p.quiet { (frame::time(view.info.updated_at)) }
            @if let Some(label) = undo { div.actions { button #undo data-action="undo" data-head=[view.info.head] { (label) } } }
        }
    }
}

fn card(view: &View, checkpoint: &Checkpoint, version: &Version) -> Markup {
    let (there, id, what) =
        (view.address.moved_to(Some(checkpoint)), checkpoint.id(), frame::name_of(checkpoint));
    html! {
        article.card.chosen[view.is_chosen(checkpoint)] aria-label={ "Version " (version.number) } {
            a.title href=(there.url()) aria-current=[view.is_chosen(checkpoint).then_some("true")] {
                span.number { "v" (version.number) } " " bdi { (plain_text::brief(&version.title)) }
            }
            @if view.info.active_version == Some(version.number) { span.badge { "ACTIVE" } }
            @if !version.description.is_empty() { p { (plain_text::brief(&version.description)) } }
            p.quiet { (frame::time(checkpoint.created_at())) }
            div.actions {
                a href=(there.with(|to| to.tab = Some(Tab::Details))) { "Details" }
                @if view.restores_here() {
                    button data-action="restore" data-ref=(id) data-what=(what) { "Restore" }
                } @else {
                    a href=(there.with(|to| to.tab = Some(Tab::Details))) { "Restore" }
                }
                button data-action="open" data-dialog="fork" data-ref=(id) { "Fork" }
                button data-action="open" data-dialog="delete" data-ref=(id) data-what=(what) { "Delete" }
            }
        }
    }
}

/// The checkpoints at these positions. They unfold if the address points among them, or if the
/// thread has nothing else to list.
fn fold(view: &View, positions: Range<u32>) -> Result<Markup> {
    let within = |below: &u32| (positions.start + 1..=positions.end).contains(below);
    let around_chosen = view
        .chosen
        .as_ref()
        .map(|chosen| chosen.id().position())
        .filter(|at| positions.contains(at));
    let around_chosen = around_chosen.map(|at| positions.end.min(at + CHECKPOINTS as u32 / 2));
    let is_all = view.info.versions == 0 && !view.is_editable();
    let below =
        view.address.below.or(around_chosen).filter(within).or(is_all.then_some(positions.end));
    let link = |below: u32| view.address.with(|to| to.below = Some(below));
    // Where some have been removed, their positions do not tell how many are left.
    let label = match view.info.checkpoints == view.info.newest.position() {
        true => frame::count(positions.len(), "automatic checkpoint"),
        false => "Automatic checkpoints".into(),
    };
    let Some(below) = below else {
        return Ok(html! { @if !positions.is_empty() {
            a.fold id={ "fold-" (positions.start) } href=(link(positions.end)) aria-expanded="false" { (label) }
        } });
    };
    let listed = view.thread.checkpoints_before(below);
    let listed = listed.take_while(|found| {
        found.as_ref().map_or(true, |found| found.id().position() >= positions.start)
    });
    // A reply is stored twice a second as it streams, and only its end is of interest.
    let listed = listed
        .filter(|found| !found.as_ref().is_ok_and(|found| found.reason().label() == "stream"))
        .take(CHECKPOINTS + 1);
    let (listed, mut rail) = (listed.collect::<Result<Vec<_>>>()?, Rail::default());
    Ok(html! {
        @if !is_all { a.fold id={ "fold-" (positions.start) } href=(link(0)) aria-expanded="true" { (label) } }
        @if below < positions.end { a.more href=(link(positions.end)) { "Newest" } }
        ol.checkpoints {
            @for checkpoint in listed.iter().take(CHECKPOINTS) {
                (line(view, checkpoint, matches!(view.info.kind, Kind::Graph | Kind::Run).then(|| rail.next(checkpoint)))?)
            }
        }
        @if let Some(next) = listed.get(CHECKPOINTS) { a.more href=(link(next.id().position() + 1)) { "Older" } }
    })
}

fn line(view: &View, checkpoint: &Checkpoint, rail: Option<Markup>) -> Result<Markup> {
    let (mut there, label) = (view.address.moved_to(Some(checkpoint)), checkpoint.reason().label());
    let is_compaction = label == "compaction";
    there.tab = is_compaction.then_some(Tab::Context).or(there.tab);
    let figures = checkpoint
        .metrics()
        .iter()
        .map(|(name, value)| format!("{name} {}", super::curves::figure(*value)));
    let gist = plain_text::gist(view.info.kind, checkpoint).unwrap_or_default()
        + &figures.collect::<Vec<_>>().join(" · ");
    Ok(html! {
        li.chosen[view.is_chosen(checkpoint)] {
            @if let Some(rail) = rail { (rail) }
            a href=(there.url()) aria-current=[view.is_chosen(checkpoint).then_some("true")] {
                span.reason.compaction[is_compaction] {
                    @match checkpoint.step() { Some(step) => { "step " (step) }, None => (label) }
                    @if let Some(key) = checkpoint.key().filter(|key| !key.namespace.is_empty()) {
                        " in " (key.namespace.split(':').next().unwrap_or(""))
                    }
                }
                (frame::time(checkpoint.created_at()))
                span.gist { (gist) }
            }
        }
    })
}
