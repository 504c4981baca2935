"""Random generators: the global ones, and those that are objects."""

import importlib
import random
import sys
from typing import Any


class RngState:
    """Stands for the global generators of `random`, NumPy and torch, its CUDA ones too.

    Saving one captures them, and loading into one sets them.
    """

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"random": random.getstate()}
        if numpy := sys.modules.get("numpy"):
            state["numpy"] = _as_lists(numpy.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            state["torch"] = bytes(torch.get_rng_state().tolist())
            if torch.cuda.is_initialized():
                state["cuda"] = [bytes(one.tolist()) for one in torch.cuda.get_rng_state_all()]
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        random.setstate(state["random"])
        if "numpy" in state:
            importlib.import_module("numpy.random").set_state(state["numpy"])
        if "torch" in state:
            torch = importlib.import_module("torch")
            torch.set_rng_state(_byte_tensor(state["torch"]))
            cuda = state.get("cuda", [])[: torch.cuda.device_count()]
            torch.cuda.set_rng_state_all(map(_byte_tensor, cuda))


def describe_generator(value: Any) -> list[Any] | None:
    """Its kind and its state. `None` if it is not a generator."""
    numpy, torch = sys.modules.get("numpy.random"), sys.modules.get("torch")
    if type(value) is random.Random:
        return ["random", value.getstate()]
    if numpy and type(value) is numpy.Generator:
        # The seed sequence decides what `spawn` gives.
        seeds = value.bit_generator.seed_seq
        return ["numpy", _as_lists(value.bit_generator.state), seeds and _as_lists(seeds.state)]
    if numpy and type(value) is numpy.RandomState:
        return ["numpy_legacy", _as_lists(value.get_state(legacy=False))]
    if torch and type(value) is torch.Generator:
        return ["torch", bytes(value.get_state().tolist()), str(value.device)]
    return None


def restore_generator(described: list[Any], live: Any = None) -> Any:
    """Sets the state of `live`, or else of a new generator."""
    match described:
        case ["random", state]:
            live = live or random.Random()
            live.setstate(state)
        case ["torch", state, device]:
            live = live or importlib.import_module("torch").Generator(device)
            live.set_state(_byte_tensor(state))
        case ["numpy", state, seeds]:
            numpy = importlib.import_module("numpy.random")
            live = live or numpy.Generator(_bits(state, seeds and numpy.SeedSequence(**seeds)))
            live.bit_generator.state = state
        case ["numpy_legacy", state]:
            live = live or importlib.import_module("numpy.random").RandomState(_bits(state, None))
            live.set_state(state)
    return live


def _bits(state: dict[str, Any], seeds: Any) -> Any:
    numpy = importlib.import_module("numpy.random")
    kinds = {kind.__name__: kind for kind in numpy.BitGenerator.__subclasses__()}
    return kinds[state["bit_generator"]](seeds)


def _byte_tensor(state: bytes) -> Any:
    torch = importlib.import_module("torch")
    return torch.frombuffer(bytearray(state), dtype=torch.uint8)


def _as_lists(state: Any) -> Any:
    if isinstance(state, dict):
        return {name: _as_lists(value) for name, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state
