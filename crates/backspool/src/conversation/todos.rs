//! Todos. The list is one item, so a step refers to it in a dozen bytes.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::slot::TODOS;
use super::{Transcript, Writer};
use crate::open_struct::open_struct;
use crate::{Error, Item, Json, Members, Result, Sequence, json};

/// The most todos in a list.
pub const MAX_TODOS: usize = 10_000;

open_struct! {
    /// Something to do.
    pub struct Todo {
        /// A number that is never used again, unless you give one of your own.
        "id" id: Json,
        /// What to do.
        "content" content: String,
        /// The default is `pending`.
        "status" status: TodoStatus,
    } optional {
        /// The same, as something being done.
        "activeForm" active_form: Option<String>,
        /// Rises along the list.
        "ordering" ordering: Option<i64>,
    }
}

/// How far a todo has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TodoStatus {
    /// Not begun.
    #[default]
    Pending,
    /// Begun.
    InProgress,
    /// Done.
    Completed,
    /// No longer wanted.
    Removed,
}

/// The `reorder` member of an edit.
#[derive(Deserialize)]
struct Move {
    #[serde(rename = "type")]
    to: Place,
    #[serde(default)]
    id: Json,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Place {
    Top,
    #[serde(alias = "end")]
    Last,
    Before,
    After,
}

impl Todo {
    /// One that is pending.
    pub fn new(content: impl Into<String>) -> Self {
        Self { content: content.into(), ..Self::default() }
    }
}

impl Transcript {
    /// The todos, in order.
    pub fn todos(&self) -> Result<Vec<Todo>> {
        read(&self.checkpoint().slot(TODOS))
    }
}

impl Writer<'_, '_> {
    /// The todos as they now are.
    pub fn todos(&self) -> Result<Vec<Todo>> {
        let stored = || self.before().map_or(Ok(Vec::new()), |before| before.todos());
        self.known_todos.as_ref().map_or_else(stored, |known| Ok(known.to_vec()))
    }

    /// Replaces the list. One with no id keeps that of an old todo with the same content, if any.
    pub fn set_todos(&mut self, todos: &[Todo]) -> Result<Vec<Todo>> {
        let (mut old, mut todos) = (self.todos()?, todos.to_vec());
        check_count(todos.len())?;
        let given: HashSet<String> = todos.iter().map(|todo| todo.id.to_text()).collect();
        let unchanged = old.clone();
        old.retain(|todo| !given.contains(&todo.id.to_text()));
        for todo in todos.iter_mut().filter(|todo| todo.id.is_null()) {
            todo.id = old
                .extract_if(.., |same| same.content == todo.content)
                .next()
                .map(|same| same.id)
                .unwrap_or_default();
        }
        match todos.iter().all(|todo| todo.ordering.is_some()) {
            true => todos.sort_by_key(|todo| todo.ordering),
            false => renumber(&mut todos),
        }
        self.store_todos(&unchanged, todos)
    }

    /// Applies edits in order. Each replaces some members of the todo with its `id`, or with no
    /// `id` adds a todo. Its `reorder` may be `{"type": "top"}`, `{"type": "last"}`, or
    /// `{"type": "before", "id": …}` or `"after"`.
    pub fn edit_todos(&mut self, edits: &[Members]) -> Result<Vec<Todo>> {
        let old = self.todos()?;
        check_count(edits.len())?;
        let mut todos = old.clone();
        let place_of = |todos: &[Todo], id: &Json| {
            let place =
                todos.iter().position(|todo| !id.is_null() && todo.id.to_text() == id.to_text());
            place.ok_or_else(|| {
                Error::not_found(format!("there is no other todo with the id {}", id.as_str()))
            })
        };
        for mut edit in edits.iter().cloned() {
            let (id, reorder) =
                (edit.shift_remove("id").unwrap_or_default(), edit.shift_remove("reorder"));
            let place = if id.is_null() { todos.len() } else { place_of(&todos, &id)? };
            let todo = if id.is_null() { Todo::default() } else { todos.remove(place) };
            let todo: Todo = json::merged(&todo, &edit)?;
            let place = match reorder
                .filter(|reorder| !reorder.is_null())
                .as_ref()
                .map(json::convert)
                .transpose()?
            {
                None if edit.contains_key("ordering") => {
                    todos.partition_point(|other| other.ordering <= todo.ordering)
                }
                None => place,
                Some(Move { to: Place::Top, .. }) => 0,
                Some(Move { to: Place::Last, .. }) => todos.len(),
                Some(Move { to: Place::Before, id }) => place_of(&todos, &id)?,
                Some(Move { to: Place::After, id }) => place_of(&todos, &id)? + 1,
            };
            todos.insert(place, todo);
            if !todos.is_sorted_by(|a, b| a.ordering.is_some() && a.ordering <= b.ordering)
                || todos[place].ordering.is_none()
            {
                renumber(&mut todos);
            }
        }
        self.store_todos(&old, todos)
    }

    fn store_todos(&mut self, old: &[Todo], mut todos: Vec<Todo>) -> Result<Vec<Todo>> {
        check_count(todos.len())?;
        // A fork or a restore may bring ids that this thread's counter has not seen.
        let highest =
            old.iter().chain(&todos).filter_map(|todo| todo.id.to_text().parse::<u32>().ok()).max();
        self.draft.skip_numbers_to(highest.unwrap_or(0).into());
        let mut ids = HashSet::new();
        for todo in &mut todos {
            if todo.id.is_null() {
                todo.id = Json::of(&self.draft.next_number());
            }
            if todo.content.is_empty() || !ids.insert(todo.id.to_text()) {
                return Err(Error::invalid("each todo needs `content`, and an `id` of its own"));
            }
        }
        if todos != old {
            self.draft.splice(TODOS, .., item(&todos)?)?;
            self.known_todos = Some(todos[..].into());
        }
        Ok(todos)
    }
}

/// The open todos as the model is given them, those in progress first. Empty if there are none.
pub(super) fn block(todos: &[Todo]) -> String {
    let lines: Vec<String> = open(todos).collect();
    if lines.is_empty() {
        String::new()
    } else {
        format!("<current-todos>\n{}\n</current-todos>", lines.join("\n"))
    }
}

/// A line for each open todo.
pub(super) fn open(todos: &[Todo]) -> impl Iterator<Item = String> {
    [(TodoStatus::InProgress, "in progress"), (TodoStatus::Pending, "pending")]
        .into_iter()
        .flat_map(|(status, word)| {
            // A todo's text must not be able to close the block that it stands in.
            let text = |todo: &Todo| {
                todo.content.replace('\n', " ").replace("current-todos>", "current-todos&gt;")
            };
            let line =
                move |todo: &Todo| format!("- [{word}] #{} {}", todo.id.to_text(), text(todo));
            todos.iter().filter(move |todo| todo.status == status).map(line)
        })
}

pub(crate) fn read(slot: &Sequence) -> Result<Vec<Todo>> {
    slot.get(0)?.as_ref().map_or(Ok(Vec::new()), json::read)
}

/// None for an empty list.
pub(crate) fn item(todos: &[Todo]) -> Result<Option<Item>> {
    Ok((!todos.is_empty()).then(|| json::write(&todos)).transpose()?.map(Item::from))
}

fn renumber(todos: &mut [Todo]) {
    todos.iter_mut().zip(1..).for_each(|(todo, place)| todo.ordering = Some(10 * place));
}

fn check_count(count: usize) -> Result<()> {
    if count > MAX_TODOS {
        return Err(Error::invalid(format!("there are {count} todos; the limit is {MAX_TODOS}")));
    }
    Ok(())
}
