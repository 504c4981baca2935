//! A thread's page: its chat if it has one, the stage, and its history.
//!
//! Each `data-region` is replaced when the page is fetched again. The editor, the composer and the
//! dialogs lie outside them, so that what is being typed is left alone.

use backspool::{Checkpoint, ErrorKind, Kind, Result};
use maud::{Markup, html};

use super::address::Tab;
use super::view::View;
use super::{
    changes, chat, curves, details, dialogs, document, files, frame, history, turns, values,
};

pub fn render(view: &View) -> Result<Markup> {
    let bar = html! {
        h1 { bdi { (view.info.name) } }
        (frame::kind(view.info.kind))
        span #connection.quiet role="status" {}
    };
    let main = html! {
        main #thread data-name=(view.info.name) data-user=(view.info.owner) data-newest=(view.info.newest)
            data-editable[view.is_editable()] data-answers[view.model.is_some()]
        {
            div #previewing data-region {
                @if let Some(chosen) = &view.chosen { (banner(view, chosen)) }
            }
            div.panes {
                @if view.info.kind == Kind::Conversation {
                    section.pane.chat aria-label="Chat" {
                        div #chat.scroll data-region tabindex="0" { div { (despite_damage(chat::render(view))?) } }
                        @if view.is_editable() { (chat::composer(view)) }
                    }
                }
                section.pane.stage aria-labelledby="stage-title" {
                    div #tabs.pane-head data-region { (tabs(view)) }
                    @if view.is_editable() { (document::conflict()) }
                    div #stage.scroll data-region data-editing[view.tab() == Tab::Write] tabindex="0" {
                        (despite_damage(stage(view))?)
                    }
                    @if view.is_editable() { (document::editor()) }
                }
                section.pane.history aria-label="History" {
                    div.pane-head {
                        h2 { @if view.session.is_some() { "Prompts" } @else { "History" } }
                        @if view.info.kind != Kind::Folder && view.session.is_none() {
                            button #save-version.primary data-action="open" data-dialog="version" { "Save as version" }
                        }
                    }
                    div #history.scroll data-region tabindex="0" { (despite_damage(history::render(view))?) }
                }
            }
            (dialogs::for_thread(view))
        }
    };
    Ok(frame::page(&view.info.name, &bar, &main))
}

/// A damaged state must not hide the history, which is the way out of it.
fn despite_damage(part: Result<Markup>) -> Result<Markup> {
    part.or_else(|error| match error.kind() {
        ErrorKind::Damaged | ErrorKind::Invalid => Ok(html! { p.warning { (error) } }),
        _ => Err(error),
    })
}

fn banner(view: &View, chosen: &Checkpoint) -> Markup {
    html! {
        div.banner {
            p { "Viewing " strong { bdi { (frame::name_of(chosen)) } } " from " (frame::time(chosen.created_at())) }
            @match view.way_back(chosen) {
                Some(line) => (frame::command(&line)),
                None => button.primary data-action="restore" data-ref=(chosen.id()) data-what=(frame::name_of(chosen)) { "Restore this" },
            }
            button data-action="open" data-dialog="fork" data-ref=(chosen.id()) { "Fork from here" }
            a #back-to-now.button href=(view.address.moved_to(None).url()) { "Back to now" }
        }
    }
}

fn tabs(view: &View) -> Markup {
    html! {
        h2 #stage-title.unseen { (view.tab().label()) }
        nav.tabs aria-label="Views" {
            @for tab in view.tabs() {
                a href=(view.address.with(|to| to.tab = Some(tab))) aria-current=[(tab == view.tab()).then_some("page")] { (tab.label()) }
            }
        }
    }
}

fn stage(view: &View) -> Result<Markup> {
    let Some(shown) = view.shown() else { return Ok(frame::nothing("Nothing is saved yet.")) };
    match view.tab() {
        Tab::Write => Ok(html! {}),
        Tab::Preview => document::preview(shown),
        Tab::AgainstNow if view.is_editable() => document::against(shown, view.head.as_ref()),
        Tab::AgainstNow => changes::between(view, Some(shown), view.head.as_ref().unwrap_or(shown)),
        Tab::Changes => changes::made_by(view, shown),
        Tab::Turn => turns::changes(view, shown),
        Tab::Files => files::browse(view, shown),
        Tab::Values => values::render(view, shown),
        Tab::Metrics => curves::render(view),
        Tab::Context => chat::model_context(shown),
        Tab::Details => details::render(view, shown),
    }
}
