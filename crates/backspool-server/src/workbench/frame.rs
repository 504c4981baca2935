//! What every page has around it, and the small pieces that several share.

use axum::http::StatusCode;
use backspool::{Checkpoint, Kind, Timestamp};
use maud::{DOCTYPE, Markup, html};

use crate::error::ApiError;

/// The most bytes shown of one text.
pub const LONGEST: usize = 200_000;

pub fn page(title: &str, bar: &Markup, main: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Backspool" }
                link rel="icon" href="/assets/icon.svg";
                @for sheet in ["base", "layout", "content"] {
                    link rel="stylesheet" href={ "/assets/" (sheet) ".css" };
                }
                script type="module" src="/assets/main.js" {}
            }
            body {
                header.bar {
                    a.brand href="/threads" {
                        img src="/assets/icon.svg" alt="" width="22" height="22";
                        span { "Backspool" }
                    }
                    (bar)
                }
                (main)
                aside #notices aria-label="Notices" aria-live="polite" {}
            }
        }
    }
}

pub fn failure(error: &ApiError) -> Markup {
    let is_stranger = error.status() == StatusCode::UNAUTHORIZED;
    let title =
        if is_stranger { "Sign in" } else { error.status().canonical_reason().unwrap_or("") };
    let main = html! {
        main.notice-page {
            h1 { (title) }
            p #cause { (error.detail()) }
            @if is_stranger {
                form action="/" {
                    label { "Token" input name="token" type="password" required autocomplete="off"; }
                    button.primary { "Sign in" }
                }
                // A link from another site brings no cookie, and this one does.
                p.quiet { "Signed in already? " a href="" { "Continue" } }
            } @else {
                p { a href="/threads" { "All threads" } }
            }
        }
    };
    page(title, &html! {}, &main)
}

/// The scripts put it in the reader's time zone.
pub fn time(time: Timestamp) -> Markup {
    html! { time datetime=(format!("{time:.0}")) { (time.strftime("%Y-%m-%d %H:%M UTC")) } }
}

pub fn bytes(count: u64) -> Markup {
    html! { data.bytes value=(count) { (count) " B" } }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn kind(kind: Kind) -> Markup {
    html! { span class={ "kind " (kind) } { (kind) } }
}

pub fn name_of(checkpoint: &Checkpoint) -> String {
    match (checkpoint.version(), checkpoint.step()) {
        (Some(version), _) => format!("v{} {}", version.number, version.title),
        (_, Some(step)) => format!("step {step}"),
        _ => format!("checkpoint {}", checkpoint.id().short()),
    }
}

pub fn command(line: &str) -> Markup {
    html! { div.command { code { (line) } button data-action="copy" data-text=(line) { "Copy" } } }
}

/// The start of a long text, and a note of what is left out.
pub fn clip(text: &str) -> (&str, Markup) {
    let (shown, rest) = text.split_at(text.floor_char_boundary(LONGEST));
    (
        shown,
        html! { @if !rest.is_empty() { p.quiet { (bytes(rest.len() as u64)) " more is not shown." } } },
    )
}

pub fn verbatim(text: &str) -> Markup {
    let (shown, note) = clip(text);
    html! { pre { code { (shown) } } (note) }
}

pub fn nothing(words: &str) -> Markup {
    html! { p.nothing { (words) } }
}
