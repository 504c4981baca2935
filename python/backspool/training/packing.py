"""From a trainer's state to JSON, and the arrays that it leaves out."""

import json
import sys
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from backspool._values import Values
from backspool.training.arrays import Library, NumPy, library_of
from backspool.training.rng import describe_generator


@dataclass
class Population:
    """Genomes, to be compressed together: a 2-D array, or a list of arrays or of `bytes`.

    It loads back as what it wraps.
    """

    genomes: Any


class Packer(Values):
    """Collects one state's arrays, while the native encoder writes all the rest."""

    def __init__(self, allow_pickle: bool) -> None:
        super().__init__(allow_pickle)
        self.tensors: list[tuple[list[str], str, list[Any]]] = []
        self._names: set[str] = set()
        # Each array is held, so that no later one can be given its address.
        self._by_memory: dict[object, tuple[int, Any]] = {}

    def describe(self, value: Any, path: str) -> tuple[str, Any]:
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        if library := library_of(value):
            return "array", self._array(library, value, self._name(path))
        if type(value) is Population:
            return "array", self._population(value.genomes, self._name(path))
        if generator := describe_generator(value):
            return "generator", generator
        if numpy and isinstance(value, numpy.generic) and not value.dtype.hasobject:
            array, library = numpy.asarray(value), NumPy()
            return "scalar", [library.dtype_name(array), library.traits(array), array.tobytes()]
        if numpy and type(value) is numpy.ndarray and value.dtype.kind in "OT":
            options = [name for name in ("na_object", "coerce") if hasattr(value.dtype, name)]
            strings = {name: getattr(value.dtype, name) for name in options} or None
            return "objects", [strings, value.shape, value.ravel().tolist()]
        if torch and type(value) in (torch.dtype, torch.device, torch.Size):
            spelled = list(value) if type(value) is torch.Size else str(value)
            return "torch", [type(value).__name__, spelled]
        if callable(getattr(type(value), "state_dict", None)):
            return "stateful", value.state_dict()
        return super().describe(value, path)

    def _name(self, path: str) -> str:
        name, count = path or "state", 1
        while name in self._names:
            count += 1
            name = f"{path}#{count}"
        self._names.add(name)
        return name

    def _array(self, library: Library, array: Any, name: str) -> dict[str, Any]:
        order, dtype = library.memory_order(array), library.dtype_name(array)
        as_it_lies = library.permute(array, order) if order else array
        info = json.dumps({"dtype": dtype, "shape": list(array.shape), "order": order})
        placeholder = {"name": name} | library.traits(array)
        if array.nbytes and (address := library.address(as_it_lies)):
            memory = (type(library), address, array.nbytes, dtype)
            first, _ = self._by_memory.setdefault(memory, (len(self.tensors), array))
            if first < len(self.tensors):
                names, first_info, parts = self.tensors[first]
                if info == first_info:
                    names.append(name)
                else:
                    self.tensors.append(([name], info, parts))
                return placeholder | {"tied": names[0]}
        self.tensors.append(([name], info, [library.bytes_of(as_it_lies)]))
        return placeholder

    def _population(self, genomes: Any, name: str) -> dict[str, Any]:
        parts: list[Any]
        if (library := library_of(genomes)) and genomes.ndim == 2:
            whole, row = library.bytes_of(genomes), genomes.shape[1] * genomes.itemsize
            parts = [whole[index * row :][:row] for index in range(len(genomes))]
            dtype, shape = library.dtype_name(genomes), list(genomes.shape)
            placeholder = library.traits(genomes)
        elif type(genomes) is list:
            kinds, parts = [*map(_genome_kind, genomes)], [*map(_genome_bytes, genomes)]
            dtypes = {kind[0] if kind else "uint8" for kind in kinds}
            dtype = dtypes.pop() if len(dtypes) == 1 else "uint8"
            width = 1 if dtype == "uint8" else genomes[0].itemsize
            shape = [sum(map(len, parts)) // width]
            placeholder = {"each": [[len(list(run)), kind] for kind, run in groupby(kinds)]}
        else:
            raise TypeError("a Population is a 2-D array, or a list of arrays or of bytes")
        info = json.dumps({"dtype": dtype, "shape": shape, "genomes": []})
        self.tensors.append(([name], info, parts))
        return {"name": name} | placeholder


def _genome_kind(genome: Any) -> list[Any] | None:
    if library := library_of(genome):
        return [library.dtype_name(genome), list(genome.shape), library.traits(genome)]
    if type(genome) is not bytes:
        raise TypeError(f"a genome is a {type(genome).__name__}, and must be an array or bytes")
    return None


def _genome_bytes(genome: Any) -> Any:
    library = library_of(genome)
    return library.bytes_of(genome) if library else genome
