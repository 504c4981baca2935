"""A session for the OpenAI Agents SDK, on a conversation thread."""

import asyncio
import json
import sys
from typing import Self

from agents.items import TResponseInputItem
from agents.memory import SessionABC, SessionSettings
from agents.memory.session import await_session_mutation
from agents.memory.session_settings import resolve_session_limit

import backspool
from backspool.conversation import to_json
from backspool.store import Location


class BackspoolSession(SessionABC):
    """Each item is a message of `conversation`, whose history keeps what is popped or cleared."""

    def __init__(
        self,
        session_id: str,
        location: Location = None,
        *,
        user: str | None = None,
        session_settings: SessionSettings | None = None,
    ) -> None:
        self.session_id = session_id
        self.session_settings = session_settings
        self.store = backspool.open(location, user=user)
        self.conversation = self.store.conversation(session_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        limit = resolve_session_limit(limit, self.session_settings)
        last = None if limit is None else max(limit, 0)
        return list(
            json.loads(await asyncio.to_thread(self.conversation._native.messages, None, last))
        )

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        if items:
            await await_session_mutation(
                asyncio.to_thread(self.conversation._native.append, to_json(items))
            )

    async def pop_item(self) -> TResponseInputItem | None:
        return await await_session_mutation(asyncio.to_thread(self._remove_last, 1))

    async def clear_session(self) -> None:
        await await_session_mutation(asyncio.to_thread(self._remove_last, sys.maxsize))

    def _remove_last(self, count: int) -> TResponseInputItem | None:
        if not self.conversation.exists():
            return None
        last: TResponseInputItem | None = json.loads(self.conversation._native.remove_last(count))
        return last
