//! Gemini CLI.

use backspool::{Item, Json};

use super::{Adapter, Payload, Profile, Resumption, Revival, lines_with};
use crate::event::{Call, Happening};

const EDITING: &[&str] = &["replace", "write_file"];
const HARMLESS: &[&str] = &[
    "activate_skill",
    "ask_user",
    "enter_plan_mode",
    "exit_plan_mode",
    "glob",
    "google_web_search",
    "grep_search",
    "list_directory",
    "read_file",
    "read_many_files",
    "search_file_content",
    "update_topic",
    "web_fetch",
    "write_todos",
];

/// How much of a conversation's id is in its transcript's name.
const SHORT_ID: usize = 8;

pub struct Gemini;

impl Adapter for Gemini {
    fn profile(&self) -> Profile {
        Profile {
            title: "Gemini CLI",
            // Not SessionStart: what it adds to a prompt makes the client drop that on resuming.
            events: &["BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "SessionEnd"],
            settings: [".gemini", "settings.json"],
            home_variable: ["GEMINI_CLI_HOME", ".gemini"],
            root_variable: Some("GEMINI_PROJECT_DIR"),
            session_variable: "GEMINI_SESSION_ID",
            reply_mark: r#""type":"gemini""#,
            next_step: "Restart any Gemini CLI that is running. It runs hooks only in folders that you trust.",
        }
    }

    fn translate(&self, payload: &Payload) -> Option<Happening> {
        let mut call = payload.call(EDITING, HARMLESS);
        Some(match payload.event_name().as_str() {
            "BeforeAgent" => Happening::Prompt {
                anchor: None,
                text: users_own(&payload.text("prompt").unwrap_or_default()).to_owned(),
            },
            "BeforeTool" => Happening::CallBegins(call),
            "AfterTool" => {
                let response = payload.object("tool_response");
                call.part.error = response.object("error").json("message");
                call.part.result =
                    response.text("llmContent").map_or(call.part.result, |text| Json::of(&text));
                let sets_todos =
                    payload.text("tool_name")? == "write_todos" && call.part.error.is_null();
                let todos = sets_todos.then(|| payload.todo_list("todos", "description")).flatten();
                Happening::CallEnds(Call { todos, ..call })
            }
            "AfterAgent" => Happening::Reply(payload.text("prompt_response").unwrap_or_default()),
            "SessionEnd" => Happening::Exit,
            _ => return None,
        })
    }

    /// It writes the summary, its own acknowledgement and the messages that it keeps, all in a row,
    /// and then removes the old ones. Resuming may remove messages too, but adds none first.
    fn compaction_in(&self, lines: &[Item]) -> Option<String> {
        lines_with("\"removeIds\"", lines).find_map(|(removal, row)| {
            row.object("$patch").text("removeIds")?;
            let earlier =
                lines[..removal].iter().rev().map_while(|line| Payload::parse(line.bytes()).ok());
            let summary = earlier.take_while(|row| row.text("id").is_some()).skip(1).last()?;
            summary.objects("content")?.first()?.text("text")
        })
    }

    fn resume(&self, revival: &Revival) -> Resumption {
        let option = if revival.is_blank { "--session-id" } else { "--resume" };
        Resumption {
            transcript: (!revival.is_blank).then(|| revival.path(SHORT_ID)),
            companions: Vec::new(),
            command: format!("gemini {option} {}", revival.id),
        }
    }
}

/// Other hooks' words are put in front of a prompt.
fn users_own(prompt: &str) -> &str {
    let after =
        prompt.strip_prefix("<hook_context>").and_then(|rest| rest.split_once("</hook_context>"));
    after.map_or(prompt, |(_, own)| own.trim_start())
}
