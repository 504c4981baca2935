//! Markdown as markup that can do nothing: the only tags are the parser's own.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};
use url::Url;

use super::frame::clip;

pub fn render(text: &str) -> Markup {
    let (text, note) = clip(text);
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut open_links, mut markup) = (Vec::new(), String::new());
    let events = Parser::new_ext(text, options).filter_map(|event| defuse(event, &mut open_links));
    pulldown_cmark::html::push_html(&mut markup, events);
    html! { div.prose { (PreEscaped(markup)) } (note) }
}

/// `open_links` says, of each link or image that has begun, whether it was let through.
fn defuse<'t>(event: Event<'t>, open_links: &mut Vec<bool>) -> Option<Event<'t>> {
    // The page's own headings take the first two levels.
    let lower = |level| HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6);
    Some(match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        // An image becomes a link to it, so that nothing is fetched unasked.
        Event::Start(
            Tag::Link { link_type, dest_url, title, id }
            | Tag::Image { link_type, dest_url, title, id },
        ) => {
            let is_safe = link_type == LinkType::Email
                || Url::parse(&dest_url)
                    .is_ok_and(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
            let is_kept = is_safe && open_links.is_empty();
            open_links.push(is_kept);
            is_kept.then_some(Event::Start(Tag::Link { link_type, dest_url, title, id }))?
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            open_links.pop()?.then_some(Event::End(TagEnd::Link))?
        }
        Event::Start(Tag::Heading { level, .. }) => Event::Start(Tag::Heading {
            level: lower(level),
            id: None,
            classes: vec![],
            attrs: vec![],
        }),
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lower(level))),
        // Alignment would be an inline style, and a language a class of the writer's choosing.
        Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
        Event::Start(Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(pulldown_cmark::CodeBlockKind::Indented))
        }
        Event::TaskListMarker(is_done) => Event::Text(if is_done { "☑ " } else { "☐ " }.into()),
        other => other,
    })
}
