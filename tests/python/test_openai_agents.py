import asyncio

from agents import Agent, RunConfig, Runner, function_tool
from agents.items import ModelResponse
from agents.memory import SessionSettings
from agents.models.interface import Model
from agents.usage import Usage
from backspool.openai_agents import BackspoolSession
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)


class Scripted(Model):
    async def get_response(self, system_instructions, input, *_, **__):
        self.heard = input
        if input[-1].get("role") == "user":
            said = ResponseFunctionToolCall(
                type="function_call", call_id=f"c{len(input)}", name="clock", arguments="{}"
            )
        else:
            text = ResponseOutputText(type="output_text", text="It is noon.", annotations=[])
            said = ResponseOutputMessage(
                type="message",
                id=f"m{len(input)}",
                role="assistant",
                status="completed",
                content=[text],
            )
        return ModelResponse(output=[said], usage=Usage(), response_id=None)

    def stream_response(self, *_, **__):
        raise NotImplementedError


@function_tool
def clock() -> str:
    return "12:00"


def test_an_agent_remembers_across_processes_and_its_chat_can_be_read(backspool):
    model = Scripted()
    agent, config = Agent("Clock", model=model, tools=[clock]), RunConfig(tracing_disabled=True)
    for question in ("What time is it?", "And now?"):
        with BackspoolSession("user-42", backspool.store) as session:
            result = asyncio.run(Runner.run(agent, question, session=session, run_config=config))
    assert model.heard[0]["content"] == "What time is it?"
    assert asyncio.run(session.get_items()) == result.to_input_list()
    assert "assistant: It is noon." in backspool("-t", "user-42", "show")


def test_items_are_limited_popped_and_cleared_and_history_keeps_them(backspool):
    items = [{"role": "user", "content": str(number)} for number in range(4)]
    session = BackspoolSession("s", backspool.store, session_settings=SessionSettings(limit=2))

    async def use():
        assert (await session.pop_item(), await session.get_items()) == (None, [])
        await session.add_items(items)
        limited = [await session.get_items(limit) for limit in (None, 3, 0, -1)]
        assert limited == [items[2:], items[1:], [], []]
        assert await session.pop_item() == items[3]
        await session.clear_session()
        assert (await session.pop_item(), await session.get_items()) == (None, [])

    asyncio.run(use())
    assert session.conversation.messages(at=session.conversation.log()[-1]) == items
