//! A conversation's messages, steps and todos.

use backspool::conversation::{
    Compaction, Format, Message, Part, PartKind, Status, Step, Todo, TodoStatus, Transcript,
};
use backspool::{Checkpoint, Json, Members, Result, plain_text};
use maud::{Markup, html};

use super::address::Tab;
use super::view::View;
use super::{frame, markdown, values};

const MESSAGES: usize = 50;

/// Of a message with more steps than this, only the last is shown unfolded.
const OPEN_STEPS: usize = 3;

/// How many of a message's steps are sent, unless the address asks for all.
const STEPS: usize = 40;

/// A context of more messages than this fits no model, and is not built to be shown.
const LONGEST_CONTEXT: usize = 2000;

pub fn render(view: &View) -> Result<Markup> {
    let Some(transcript) = view.shown().map(Transcript::at) else { return Ok(html! {}) };
    let total = transcript.message_count();
    let end = view.address.until.unwrap_or(total).min(total);
    let start = end.saturating_sub(MESSAGES);
    let (compaction, is_live) =
        (transcript.compaction()?, view.is_editable() && view.chosen.is_none());
    let mark = |at: usize| {
        html! {
            @if let Some(compaction) = compaction.as_ref().filter(|one| one.messages == at) { (compacted(view, compaction)) }
        }
    };
    Ok(html! {
        @if total == 0 { (frame::nothing("No messages yet.")) }
        @if start > 0 {
            a.more href=(view.address.with(|to| to.until = Some(start))) { (frame::count(start, "earlier message")) }
        }
        @for (index, mut one) in (start..).zip(transcript.messages(start..end)?) {
            (mark(index))
            @let left_out = if view.address.whole == Some(index) { 0 } else { one.steps.len().saturating_sub(STEPS) };
            @if one.steps.drain(..left_out).count() > 0 {
                a.more href=(view.address.with(|to| to.whole = Some(index))) { "Show all " (left_out + STEPS) " steps" }
            }
            (message(&one, &format!("message-{index}"), &html! { @if is_live { (actions(view, &one, index)) } }))
        }
        (mark(end))
        @if end < total {
            a.more href=(view.address.with(|to| to.until = Some(end + MESSAGES).filter(|&until| until < total))) {
                (frame::count(total - end, "later message"))
            }
        }
        (todos(&transcript.todos()?))
    })
}

pub fn composer(view: &View) -> Markup {
    html! {
        form #composer data-action="send" {
            textarea name="content" rows="2" required aria-label="Message" placeholder="Write a message" {}
            div.buttons {
                @match &view.model {
                    Some(model) => span.quiet { (model) },
                    None => details.quiet {
                        summary { "No model is set" }
                        p { "For replies, start the server with any OpenAI-compatible endpoint. A key goes in " code { "BACKSPOOL_MODEL_KEY" } "." }
                        p { code { "backspool serve --model-url http://localhost:11434/v1 --model NAME" } }
                    },
                }
                button type="button" data-action="open" data-dialog="compact" { "Compact" }
                button.primary { "Send" }
            }
        }
    }
}

/// What a model would be sent at that checkpoint.
pub fn model_context(checkpoint: &Checkpoint) -> Result<Markup> {
    let transcript = Transcript::at(checkpoint);
    let given = transcript
        .message_count()
        .saturating_sub(transcript.compaction()?.map_or(0, |cut| cut.first_message));
    if given > LONGEST_CONTEXT {
        return Ok(frame::nothing(&format!(
            "The model would be given the last {given} messages, which is too many to show."
        )));
    }
    let messages = transcript.context(Format::OpenAi)?.messages;
    // The start has the instructions and the summary, and the end has what is being answered.
    let left_out = MESSAGES / 2..messages.len().saturating_sub(MESSAGES / 2);
    Ok(html! {
        p.quiet { "What the model is given at this point: " (frame::count(messages.len(), "message")) "." }
        @for (index, one) in messages.iter().enumerate() {
            @if !left_out.contains(&index) {
                (message(&one.decode::<Members>().unwrap_or_default().into(), &format!("given-{index}"), &html! {}))
            } @else if index == left_out.start {
                (frame::nothing(&format!("{} not shown", frame::count(left_out.len(), "message"))))
            }
        }
    })
}

/// `id` lets a script keep it unfolded when the page is replaced.
pub fn message(message: &Message, id: &str, actions: &Markup) -> Markup {
    let (role, own) = (message.role(), Message::from(message.members.clone()).parts());
    let folded = if message.steps.len() > OPEN_STEPS { message.steps.len() - 1 } else { 0 };
    let steps = |steps: &[Step]| html! { @for one in steps { (step(one, &format!("{id}-step-{}", one.index))) } };
    html! {
        article.message.asked[message.is_request()] {
            p.role { bdi { (plain_text::brief(&role)) } }
            @if role.is_empty() { (values::json(&Json::of(&message.members))) }
            @for (place, one) in own.iter().enumerate() {
                // People type line breaks and asterisks, and mean them.
                @if one.kind == PartKind::Text && message.is_request() {
                    @let (text, note) = frame::clip(one.content.as_deref().unwrap_or(""));
                    div.prose.words { (text) } (note)
                } @else { (part(one, &format!("{id}-{place}"))) }
            }
            @if folded > 0 {
                details.steps id={ (id) "-steps" } {
                    summary { (frame::count(folded, "earlier step")) }
                    (steps(&message.steps[..folded]))
                }
            }
            (steps(&message.steps[folded..]))
            (actions)
        }
    }
}

fn actions(view: &View, message: &Message, index: usize) -> Markup {
    let (text, last) = (message.text(), message.steps.last());
    html! {
        div.actions {
            @if let Some(step) = last.filter(|step| step.status == Status::Active) {
                button data-action="stop" data-message=(message.id()) data-step=(step.index) data-own[step.model == view.model] { "Stop" }
            } @else if message.is_request() {
                button data-action="edit" data-index=(index) data-id=(message.id()) data-text=(text) { "Edit" }
            } @else if message.role() == "assistant" && !text.is_empty() {
                button data-action="insert" data-index=(index) data-text=(text) { "Add to document" }
            }
            @if last.is_some_and(|step| step.status == Status::Error) {
                button data-action="answer" { "Try again" }
            }
        }
    }
}

fn step(step: &Step, id: &str) -> Markup {
    let tokens = step
        .usage
        .as_ref()
        .and_then(|usage| usage.total_tokens)
        .map(|total| format!("{total} tokens"));
    let notes: Vec<String> =
        [step.model.clone(), tokens, (step.status == Status::Abort).then(|| "stopped".into())]
            .into_iter()
            .flatten()
            .collect();
    html! {
        div.step data-streaming=[(step.status == Status::Active).then_some(&step.id)] {
            (parts(&step.parts, id))
            @if let Some(cause) = step.metadata.decode::<Members>().and_then(|mut all| all.shift_remove("error")) {
                p.warning { (frame::clip(&cause.to_text()).0) }
            }
            @if !notes.is_empty() { p.quiet { (notes.join(" · ")) } }
        }
    }
}

fn parts(parts: &[Part], id: &str) -> Markup {
    html! { @for (place, one) in parts.iter().enumerate() { (part(one, &format!("{id}-{place}"))) } }
}

fn part(part: &Part, id: &str) -> Markup {
    let text = part.content.as_deref().unwrap_or("");
    let members = [("Input", &part.input), ("Result", &part.result), ("Error", &part.error)];
    let mut present = members.iter().filter(|(_, value)| !value.is_null()).peekable();
    html! {
        @match part.kind {
            PartKind::Text => (markdown::render(text)),
            PartKind::Reasoning => details.call id=(id) { summary { "Thinking" } (markdown::render(text)) },
            PartKind::Tool => details.call.failed[!part.error.is_null()] id=(id) {
                summary {
                    strong { (part.name.as_deref().unwrap_or("Result")) } " "
                    span.gist { @if let Some((_, value)) = present.peek() { (plain_text::brief(&value.to_text())) } }
                }
                @for (label, value) in present { p.role { (label) } (values::json(value)) }
            },
            PartKind::File => details.call id=(id) {
                summary { "File " (part.relative_path.as_deref().or(part.media_type.as_deref()).unwrap_or("")) }
                (frame::verbatim(text))
            },
            PartKind::Error => p.warning { (frame::clip(&part.error.to_text()).0) },
        }
    }
}

fn compacted(view: &View, compaction: &Compaction) -> Markup {
    html! {
        details #compaction.call {
            summary { strong { "Compacted here" } " " span.gist { "The model goes on from a summary" } }
            (markdown::render(&compaction.summary))
            a href=(view.address.with(|to| to.tab = Some(Tab::Context))) { "What the model was given" }
        }
    }
}

fn todos(todos: &[Todo]) -> Markup {
    let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
    let todos: Vec<&Todo> =
        todos.iter().filter(|todo| todo.status != TodoStatus::Removed).collect();
    html! {
        @if !todos.is_empty() {
            details #todos open {
                summary { strong { "Todos" } " " span.quiet { (done) " of " (todos.len()) " done" } }
                ul { @for todo in todos {
                    @let status = Json::of(&todo.status).to_text();
                    li class=(status) { span.unseen { (status.replace('_', " ")) ": " } (todo.content) }
                } }
            }
        }
    }
}
