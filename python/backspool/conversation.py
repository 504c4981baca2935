"""Conversations. Messages, steps and todos are dicts, in the shapes that the HTTP API has."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from backspool import _native
from backspool.errors import UnstorableError
from backspool.history import History, Ref, spell

Object = dict[str, Any]
Given = Mapping[str, Any]


def to_json(value: object) -> str:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise UnstorableError(f"a conversation holds only JSON: {error}") from error
    # Half of a surrogate pair has no UTF-8, and this gives it JSON's own escape.
    return text.encode(errors="backslashreplace").decode()


class Conversation(History):
    """Each write is a checkpoint. Readers take a REF as `at`, and default to the present."""

    def __init__(self, store: _native.Store, name: str) -> None:
        super().__init__(store, name)
        self._native = _native.Conversation(self._thread)

    def add_message(self, role: str, content: Any = None, **members: Any) -> Object:
        """Adds a message, with any `parts`, `tool_calls` or other members. It gets an `id`."""
        message = {"role": role} | ({} if content is None else {"content": content}) | members
        return dict(json.loads(self._native.add_message(to_json(message))))

    def update_message(self, message_id: str, **members: Any) -> None:
        """Replaces some members of a message."""
        self._native.update_message(message_id, to_json(members))

    def add_step(self, message_id: str, parts: Iterable[Given] = (), **members: Any) -> Object:
        """Adds a step to a message. It is active unless a `status` is given."""
        step = to_json({"parts": list(parts)} | members)
        return dict(json.loads(self._native.add_step(message_id, step)))

    def update_step(
        self, message_id: str, index: int, append: Iterable[Given] = (), **members: Any
    ) -> Object:
        """Appends parts to a step, and replaces members such as `status`.

        Text continues the last part, and a tool part fills in the call that has its `toolId`.
        """
        changes = to_json(list(append)), to_json(members)
        return dict(json.loads(self._native.update_step(message_id, index, *changes)))

    def set_todos(self, todos: Iterable[Given | str]) -> list[Object]:
        """Replaces the todos. A string is a pending one."""
        listed = [{"content": todo} if isinstance(todo, str) else todo for todo in todos]
        return list(json.loads(self._native.set_todos(to_json(listed))))

    def edit_todos(self, edits: Iterable[Given]) -> list[Object]:
        """Each edit changes the todo with its `id`, or with none adds one. It may `reorder` it."""
        return list(json.loads(self._native.edit_todos(to_json(list(edits)))))

    def set_document(self, text: str) -> None:
        self._native.set_document(text)

    def note(
        self, *, topic: str | None = None, task: str | None = None, decision: str | None = None
    ) -> None:
        """Records what must outlive compaction. Decisions add up."""
        notes = {"currentTopic": topic, "inProgressTask": task, "recentDecisions": decision}
        self._native.merge_notes(
            to_json({name: text for name, text in notes.items() if text is not None})
        )

    def compact(self, summary: str, *, keep_last: int = 0) -> None:
        """Makes the model's context start from `summary`. The history stays whole."""
        self._native.compact(summary, keep_last)

    def messages(self, *, last: int | None = None, at: Ref | None = None) -> list[Object]:
        """All messages, or the `last` few, with their steps. Compacted ones are included."""
        return list(json.loads(self._native.messages(spell(at), last)))

    def todos(self, *, at: Ref | None = None) -> list[Object]:
        return list(json.loads(self._native.todos(spell(at))))

    def notes(self, *, at: Ref | None = None) -> Object:
        return dict(json.loads(self._native.notes(spell(at))))

    def document(self, *, at: Ref | None = None) -> str:
        return str(json.loads(self._native.document(spell(at))))

    def context(
        self, format: Literal["openai", "anthropic"] = "openai", *, at: Ref | None = None
    ) -> Object:
        """Arguments for a model's API: `client.messages.create(**context, model=…)`."""
        return dict(json.loads(self._native.context(spell(at), to_json(format))))

    def briefing(self, budget: int = 9500) -> str:
        """Where things stand, most important first, in at most `budget` bytes."""
        return self._native.briefing(budget)

    def search(self, pattern: str, *, literal: bool = False) -> list[Object]:
        """Finds a regular expression, compacted parts included."""
        return list(json.loads(self._native.search(pattern, literal)))
