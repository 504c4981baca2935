//! The questions that actions ask. `actions.js` has what each does with the answer.

use maud::{Markup, html};

use super::view::View;

fn dialog(name: &str, title: &str, verb: &str, fields: &Markup) -> Markup {
    html! {
        dialog id={ (name) "-dialog" } aria-label=(title) {
            form data-action=(name) {
                h2 { (title) }
                (fields)
                p.warning role="alert" {}
                div.buttons {
                    button type="button" data-action="close" { "Cancel" }
                    button.primary { (verb) }
                }
            }
        }
    }
}

pub fn for_list() -> Markup {
    html! {
        (dialog("create", "New conversation", "Create", &html! {
            label { "Name" input name="name" required autocomplete="off"; }
        }))
        (dialog("import", "Import an export", "Import", &html! {
            p.quiet { "A zip from ChatGPT or Claude.ai, or messages as JSON or JSON Lines. Importing it again adds only what is new." }
            label { "File" input name="file" type="file" required; }
        }))
    }
}

pub fn for_thread(view: &View) -> Markup {
    let choice = |label: &str, name: &str, options: [&str; 3]| {
        html! {
            label { (label) select name=(name) { option value="" { "Not set" } @for one in options { option { (one) } } } }
        }
    };
    html! {
        (dialog("version", "Save as version", "Save", &html! {
            label { "Title" input name="title" required autocomplete="off"; }
            label { "Description" textarea name="description" rows="3" {} }
            @if view.is_editable() {
                div.pair {
                    (choice("Tone", "tone", ["informative", "creative", "formal"]))
                    (choice("Length", "length", ["short", "medium", "long"]))
                }
            }
        }))
        (dialog("fork", "Fork", "Fork", &html! {
            p.quiet { "Starts a new thread from this point. This one stays as it is." }
            input type="hidden" name="ref";
            label { "Name of the new thread" input name="name" required autocomplete="off"; }
        }))
        (dialog("delete", "Delete this version?", "Delete", &html! {
            input type="hidden" name="ref";
            p { output name="what" {} }
            p.quiet { "This cannot be undone. The history around it remains." }
        }))
        @if view.is_editable() {
            (dialog("branch", "Edit and branch", "Branch", &html! {
                input type="hidden" name="index";
                input type="hidden" name="id";
                input type="hidden" name="text";
                label { "Edited message" textarea name="content" rows="6" required {} }
                p.quiet { "The chat goes on from here. What came after stays in the history." }
            }))
            (dialog("compact", "Compact the context", "Compact", &html! {
                p.quiet { "The model starts again from a summary. The history stays whole." }
                label {
                    "Summary"
                    textarea name="summary" rows="5" required[view.model.is_none()]
                        placeholder=[view.model.as_ref().map(|_| "Leave it empty, and the model writes one")] {}
                }
            }))
        }
    }
}
