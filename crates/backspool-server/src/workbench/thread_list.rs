//! The list of threads.

use backspool::summary::newest_threads;
use backspool::{DEFAULT_OWNER, Kind, ThreadInfo};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::address::Address;
use super::{dialogs, frame};
use crate::auth::Caller;
use crate::error::ApiResult;

const PAGE: usize = 50;

const KINDS: [(Kind, &str); 5] = [
    (Kind::Conversation, "Conversations"),
    (Kind::Folder, "Folders"),
    (Kind::Graph, "Graphs"),
    (Kind::Run, "Runs"),
    (Kind::Plain, "Plain state"),
];

#[derive(Clone, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Words that must all be in a thread's name or its owner's.
    q: Option<String>,
    /// Only threads of this kind.
    #[param(value_type = Option<String>)]
    kind: Option<Kind>,
    /// Only this user's. The owner's default is every user's.
    user_id: Option<String>,
    /// How many threads to pass over.
    skip: Option<usize>,
}

impl Filter {
    fn url(&self, kind: Option<Kind>, skip: usize) -> String {
        let changed = Self { kind, skip: Some(skip).filter(|&skip| skip > 0), ..self.clone() };
        format!("/threads?{}", serde_urlencoded::to_string(changed).unwrap_or_default())
    }

    fn admits(&self, words: &str, thread: &ThreadInfo) -> bool {
        let names = format!("{} {}", thread.name, thread.owner).to_lowercase();
        self.kind.is_none_or(|kind| kind == thread.kind)
            && words.split_whitespace().all(|word| names.contains(word))
    }
}

pub fn render(caller: &Caller, filter: &Filter) -> ApiResult<Markup> {
    let owner = caller.acting_as(filter.user_id.as_deref())?;
    let (mut threads, damage) = match (caller.whole_store(), &filter.user_id) {
        (Ok(store), None) => newest_threads(store.threads())?,
        _ => newest_threads(owner.threads())?,
    };
    let (is_empty, words) =
        (threads.is_empty(), filter.q.clone().unwrap_or_default().to_lowercase());
    threads.retain(|thread| filter.admits(&words, thread));
    let main = html! {
        main #threads data-user=(owner.name()) {
            div.heading {
                h1 { "Threads" }
                button data-action="open" data-dialog="import" { "Import an export" }
                button.primary data-action="open" data-dialog="create" { "New conversation" }
            }
            form #search role="search" action="/threads" {
                input type="search" name="q" value=[&filter.q] aria-label="Search threads" placeholder="Search by name";
            }
            div #list data-region {
                @for damage in damage { p.warning { (damage) ". Run " code { "backspool verify" } "." } }
                @if is_empty { (welcome()) } @else { (table(filter, &threads)) }
            }
            (dialogs::for_list())
        }
    };
    Ok(frame::page("Threads", &html! {}, &main))
}

fn table(filter: &Filter, threads: &[ThreadInfo]) -> Markup {
    let start = filter.skip.unwrap_or(0).min(threads.len());
    let end = threads.len().min(start + PAGE);
    html! {
        nav.tabs aria-label="Kinds" {
            a href=(filter.url(None, 0)) aria-current=[filter.kind.is_none().then_some("page")] { "All" }
            @for (kind, label) in KINDS {
                a href=(filter.url(Some(kind), 0)) aria-current=[(filter.kind == Some(kind)).then_some("page")] { (label) }
            }
        }
        @if start == end { (frame::nothing("No thread matches.")) } @else {
            table.listing {
                thead { tr {
                    th { "Name" } th { "Kind" } th.figure.wide { "Checkpoints" } th.figure.wide { "Size" }
                    th.figure { "Last activity" }
                } }
                tbody { @for thread in &threads[start..end] { (row(thread)) } }
            }
            nav.pager aria-label="Pages" {
                span.quiet { (start + 1) "–" (end) " of " (threads.len()) }
                @if start > 0 { a href=(filter.url(filter.kind, start.saturating_sub(PAGE))) { "Newer" } }
                @if end < threads.len() { a href=(filter.url(filter.kind, end)) { "Older" } }
            }
        }
    }
}

fn row(thread: &ThreadInfo) -> Markup {
    html! {
        tr {
            td {
                a href=(Address::of(&thread.owner, &thread.name).url()) { bdi { (thread.name) } }
                @if thread.owner != DEFAULT_OWNER { " " bdi.quiet { (thread.owner) } }
            }
            td { (frame::kind(thread.kind)) }
            td.figure.wide { (thread.checkpoints) }
            // It takes a walk through the thread's history, so a script asks for it afterwards.
            td.figure.wide data-size-of=(thread.name) data-user=(thread.owner) { "…" }
            td.figure { (frame::time(thread.updated_at)) }
        }
    }
}

fn welcome() -> Markup {
    let ways = [
        ("A folder", "Snapshot any project, and go back to any moment of it.", "backspool save"),
        ("A coding agent", "Rewind its chat and its files together.", "backspool install claude"),
        (
            "A LangGraph graph",
            "Change one line, and keep every checkpoint.",
            "checkpointer=BackspoolSaver()",
        ),
        (
            "A training run",
            "Save with barely a pause, and resume exactly.",
            "backspool.Run(None, \"gpt2\")",
        ),
    ];
    html! {
        p.lead {
            "Nothing is saved here yet. Start a conversation, import a ChatGPT or Claude.ai export, or record one of these."
        }
        div.ways { @for (title, what, line) in ways { section { h2 { (title) } p.quiet { (what) } (frame::command(line)) } } }
    }
}
