"""Graphs for the saver's tests."""

from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.channels.transcript import TranscriptChannel
from langgraph.graph import START, StateGraph, add_messages
from langgraph.graph.message import _messages_delta_reducer

CHANNELS = {
    "list": lambda: add_messages,
    "delta": lambda: DeltaChannel(_messages_delta_reducer, snapshot_frequency=7),
    "transcript": lambda: TranscriptChannel,
}


def on(thread_id, **more):
    return {"configurable": {"thread_id": thread_id, **more}, "recursion_limit": 10_000}


def echo(saver, channel="list", node=None):
    """Answers each message, or does what `node` does."""

    class State(TypedDict):
        messages: Annotated[list, CHANNELS[channel]()]

    def answer(state):
        last = state["messages"][-1]
        return {"messages": [AIMessage(f"Re: {last.content[:20]}", id=f"re-{last.id}")]}

    graph = StateGraph(State).add_node("answer", node or answer).add_edge(START, "answer")
    return graph.compile(checkpointer=saver)


def say(app, *texts, config=None, **options):
    for text in texts:
        app.invoke({"messages": [HumanMessage(text, id=text[:20])]}, config or on("t"), **options)


def contents(app, config=None):
    return [
        message.content for message in app.get_state(config or on("t")).values.get("messages", [])
    ]
