"""Random graphs and random histories must give the same states as with `InMemorySaver`."""

import asyncio
import operator
from random import Random
from typing import Annotated, TypedDict

import pytest
from backspool.langgraph import BackspoolSaver
from graphs import CHANNELS, on
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt


def random_graph(random, channel, edits_in_place, depth=0):
    class State(TypedDict, total=False):
        messages: Annotated[list, CHANNELS[channel]()]
        trail: Annotated[list, operator.add]
        files: dict
        plan: list

    def node(name, kind):
        def run(state):
            messages, tag = state.get("messages", []), f"{name}-{len(state.get('trail', []))}"
            if kind == "ask":
                return {"trail": [interrupt(tag)]}
            if kind == "replace" and messages:
                return {"messages": [AIMessage(tag, id=messages[len(messages) // 2].id)]}
            if kind == "remove" and messages:
                return {"messages": [RemoveMessage(messages[0].id)], "trail": [tag]}
            if kind == "edit" and messages and edits_in_place:
                messages[0].content += "!"
            if kind == "values":
                return {
                    "files": {**state.get("files", {}), tag: tag * 300},
                    "plan": [{"do": tag}, None],
                }
            return {"messages": AIMessage(tag * 9, id=tag), "trail": [tag]}

        return run

    graph, last = StateGraph(State), START
    for number in range(random.randint(2, 5 - 2 * depth)):
        name = f"n{depth}{number}"
        kind = random.choice(
            ["say", "say", "ask", "replace", "remove", "edit", "values", "send", "subgraph"]
        )
        if kind == "send":
            graph.add_node(name, lambda word: {"trail": [word]})
            graph.add_conditional_edges(
                last, lambda _, to=name: [Send(to, word) for word in "xyz"], [name]
            )
            graph.add_node(f"{name}j", lambda _: {}).add_edge(name, f"{name}j")
            name += "j"
        else:
            nests = kind == "subgraph" and not depth
            action = (
                random_graph(random, channel, edits_in_place, 1).compile()
                if nests
                else node(name, kind)
            )
            graph.add_node(name, action).add_edge(last, name)
        last = name
    return graph.add_edge(last, END)


def describe(state):
    tasks = [
        (task.name, task.result, [one.value for one in task.interrupts]) for task in state.tasks
    ]
    nested = [
        describe(task.state)
        for task in state.tasks
        if hasattr(task.state, "values") and hasattr(task.state, "tasks")
    ]
    return repr(
        (
            state.values,
            state.next,
            state.metadata["step"],
            state.metadata.get("source"),
            tasks,
            nested,
        )
    )


def play(seed, open_saver):
    random = Random(seed)
    channel, durability = random.choice([*CHANNELS]), random.choice(["sync", "async", "exit"])
    # With a `put` in the background, which checkpoint first sees such an edit is a race.
    graph, seen = random_graph(random, channel, durability == "sync" and channel == "list"), []
    app = graph.compile(checkpointer=open_saver())
    for turn in range(9):
        history = list(app.get_state_history(on("t")))
        past = random.choice(history) if history and random.random() < 0.3 else None
        config = past.config if past else on("t")
        action = (
            random.choice(["say", "say", "update", "reopen", "replay", "copy"])
            if history
            else "say"
        )
        given = {"messages": [HumanMessage(str(turn), id=f"turn-{turn}")]}
        if history and (past or history[0]).interrupts and random.random() < 0.7:
            action, given = "say", Command(resume=turn)
        if action == "reopen":
            app = graph.compile(checkpointer=open_saver())
        elif action == "update":
            app.update_state(config, given, as_node=list(graph.nodes)[-1])
        elif action == "copy":
            app.update_state(config, None, as_node="__copy__")
        else:
            arguments = (given if action == "say" else None, config)
            if random.random() < 0.3:
                asyncio.run(app.ainvoke(*arguments, durability=durability))
            else:
                app.invoke(*arguments, durability=durability)
        seen.append(describe(app.get_state(on("t"), subgraphs=True)))
    return seen + [describe(state) for state in app.get_state_history(on("t"))]


@pytest.mark.parametrize("seed", range(60))
def test_every_state_is_the_same(backspool, seed):
    def reopen():
        saver = BackspoolSaver(backspool.store)
        saver.store.gc()
        return saver

    memory = InMemorySaver()
    assert play(seed, reopen) == play(seed, lambda: memory)
    assert reopen().store.verify() == []
