//! Codex CLI.

use backspool::Item;

use super::{Adapter, Payload, Profile, Resumption, Revival, lines_with};
use crate::event::{Call, Happening};

const EDITING: &[&str] = &["apply_patch"];
const HARMLESS: &[&str] = &[
    "close_agent",
    "request_user_input",
    "send_input",
    "spawn_agent",
    "update_plan",
    "view_image",
    "web_search",
];

pub struct Codex;

impl Adapter for Codex {
    fn profile(&self) -> Profile {
        Profile {
            title: "Codex CLI",
            events: &[
                "SessionStart",
                "UserPromptSubmit",
                "PreToolUse",
                "PostToolUse",
                "Stop",
                "SessionEnd",
            ],
            settings: [".codex", "hooks.json"],
            home_variable: ["CODEX_HOME", ""],
            root_variable: None,
            session_variable: "CODEX_THREAD_ID",
            reply_mark: r#""role":"assistant""#,
            next_step: "Codex runs no hook until you trust it: start `codex`, type /hooks, and trust these.",
        }
    }

    fn translate(&self, payload: &Payload) -> Option<Happening> {
        let call = || payload.call(EDITING, HARMLESS);
        Some(match payload.event_name().as_str() {
            "UserPromptSubmit" => Happening::Prompt {
                anchor: payload.text("turn_id"),
                text: payload.text("prompt").unwrap_or_default(),
            },
            "PreToolUse" => Happening::CallBegins(call()),
            "PostToolUse" => {
                let is_plan = payload.text("tool_name")? == "update_plan";
                let todos = is_plan.then(|| payload.todo_list("plan", "step")).flatten();
                Happening::CallEnds(Call { todos, ..call() })
            }
            "Stop" => Happening::Reply(payload.text("last_assistant_message").unwrap_or_default()),
            "SessionStart" if payload.text("source")? == "compact" => {
                Happening::Compacted { summary_follows: false }
            }
            "SessionEnd" => Happening::Exit,
            _ => return None,
        })
    }

    fn lines_before(&self, anchor: &str, lines: &[Item]) -> Option<usize> {
        lines_with(anchor, lines).next().map(|(turn_begins, _)| turn_begins)
    }

    fn resume(&self, revival: &Revival) -> Resumption {
        let command = format!("codex resume {}", revival.id);
        Resumption { transcript: Some(revival.path(usize::MAX)), companions: Vec::new(), command }
    }
}
