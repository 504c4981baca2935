"""A LangGraph graph that remembers. Run it twice, then try `backspool -t chat show`."""

from backspool.langgraph import BackspoolSaver
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import START, MessagesState, StateGraph


def answer(state: MessagesState) -> MessagesState:
    return {"messages": [AIMessage(f"You said: {state['messages'][-1].content}")]}


with BackspoolSaver() as saver:
    builder = StateGraph(MessagesState).add_node(answer).add_edge(START, "answer")
    graph = builder.compile(checkpointer=saver)
    question: MessagesState = {"messages": [HumanMessage("Hello")]}
    state = graph.invoke(question, {"configurable": {"thread_id": "chat"}})
    print(len(state["messages"]), "messages so far")
