//! Claude Code.

use backspool::conversation::{Todo, TodoStatus};
use backspool::{Item, Json, Members};

use super::{Adapter, Payload, Profile, Resumption, Revival, lines_with};
use crate::event::{Call, Happening, TodoChange};

const EDITING: &[&str] = &["Edit", "MultiEdit", "NotebookEdit", "Write"];
const HARMLESS: &[&str] = &[
    "Agent",
    "AskUserQuestion",
    "EnterPlanMode",
    "ExitPlanMode",
    "Glob",
    "Grep",
    "LSP",
    "Read",
    "SendMessage",
    "Skill",
    "Task",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
    "TodoWrite",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
];

/// What a task has beyond a todo's own members.
const TASK_DETAILS: &[&str] = &["description"];

pub struct Claude;

impl Adapter for Claude {
    fn profile(&self) -> Profile {
        Profile {
            title: "Claude Code",
            events: &[
                "SessionStart",
                "UserPromptSubmit",
                "PreToolUse",
                "PostToolUse",
                "PostToolUseFailure",
                "Stop",
                "PreCompact",
                "PostCompact",
                "SessionEnd",
            ],
            settings: [".claude", "settings.json"],
            home_variable: ["CLAUDE_CONFIG_DIR", ""],
            root_variable: Some("CLAUDE_PROJECT_DIR"),
            session_variable: "CLAUDE_CODE_SESSION_ID",
            reply_mark: r#""type":"assistant""#,
            next_step: "Restart any Claude Code that is running.",
        }
    }

    fn translate(&self, payload: &Payload) -> Option<Happening> {
        let call = || payload.call(EDITING, HARMLESS);
        Some(match payload.event_name().as_str() {
            "UserPromptSubmit" => {
                // The client wakes the agent this way when background work ends.
                let text = payload.text("prompt").unwrap_or_default();
                let is_the_users = !text.starts_with("<task-notification>");
                is_the_users
                    .then(|| Happening::Prompt { anchor: payload.text("prompt_id"), text })?
            }
            "PreToolUse" => Happening::CallBegins(call()),
            "PostToolUse" => Happening::CallEnds(Call { todos: todo_change(payload), ..call() }),
            "PostToolUseFailure" => Happening::CallEnds(call()),
            "Stop" => Happening::Reply(payload.text("last_assistant_message").unwrap_or_default()),
            "PreCompact" => Happening::BeforeCompaction,
            "SessionStart" if payload.text("source")? == "compact" => {
                Happening::Compacted { summary_follows: true }
            }
            "PostCompact" => Happening::Summary(payload.text("compact_summary")?),
            "SessionEnd" => Happening::Exit,
            _ => return None,
        })
    }

    /// The rows form a tree, and the last one is resumed. So the cut follows the prompt's parent,
    /// which after the client's own rewind is not the row before it.
    fn lines_before(&self, anchor: &str, lines: &[Item]) -> Option<usize> {
        let (prompt, row) = lines_with(anchor, lines)
            .find(|(_, row)| row.text("promptId").as_deref() == Some(anchor))?;
        let Some(parent) = row.text("parentUuid") else { return Some(0) };
        let found = lines_with(&parent, &lines[..prompt])
            .find(|(_, row)| row.text("uuid").as_ref() == Some(&parent));
        Some(found.map_or(prompt, |(parent, _)| parent + 1))
    }

    fn resume(&self, revival: &Revival) -> Resumption {
        let Revival { id, .. } = revival;
        if revival.is_blank {
            return Resumption {
                transcript: None,
                companions: Vec::new(),
                command: format!("claude --session-id {id}"),
            };
        }
        // The transcript is in `projects/PROJECT/`, and `tasks/` is beside `projects/`.
        let folder = revival.old_path.ancestors().nth(3).map(|home| home.join("tasks").join(id));
        let file = |todo: &Todo| {
            let number: u32 = todo.id.to_text().parse().ok()?;
            let is_task =
                todo.extra.contains_key(TASK_DETAILS[0]) && todo.status != TodoStatus::Removed;
            Some((folder.as_ref().filter(|_| is_task)?.join(format!("{number}.json")), task(todo)))
        };
        Resumption {
            transcript: Some(revival.path(usize::MAX)),
            companions: revival.todos.iter().filter_map(file).collect(),
            command: format!("claude --resume {id}"),
        }
    }
}

fn todo_change(payload: &Payload) -> Option<TodoChange> {
    let (input, response) = (payload.object("tool_input"), payload.object("tool_response"));
    match payload.text("tool_name")?.as_str() {
        "TodoWrite" => payload.todo_list("todos", "content"),
        "TaskCreate" => Some(TodoChange::Add(Todo {
            id: response.object("task").json("id"),
            active_form: input.text("activeForm"),
            extra: input.pick(TASK_DETAILS),
            ..Todo::new(input.text("subject")?)
        })),
        "TaskUpdate" if response.json("success").decode() != Some(false) => {
            Some(TodoChange::Update {
                id: input.json("taskId"),
                content: input.text("subject"),
                status: input.todo_status(),
                extra: input.pick(TASK_DETAILS),
            })
        }
        _ => None,
    }
}

fn task(todo: &Todo) -> String {
    let none = Json::of(&[(); 0]);
    let members = [
        ("id", Json::of(&todo.id.to_text())),
        ("subject", Json::of(&todo.content)),
        ("activeForm", Json::of(todo.active_form.as_ref().unwrap_or(&todo.content))),
        ("status", Json::of(&todo.status)),
        ("blocks", none.clone()),
        ("blockedBy", none),
    ];
    let members = members.into_iter().map(|(name, value)| (name.to_owned(), value));
    Json::of(&members.chain(todo.extra.clone()).collect::<Members>()).as_str().to_owned()
}
