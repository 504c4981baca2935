"""A LangGraph checkpointer that stores only what changed."""

from backspool.langgraph.migration import copy_threads
from backspool.langgraph.saver import BackspoolSaver

__all__ = ["BackspoolSaver", "copy_threads"]
