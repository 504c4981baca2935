"""Reading a checkpoint's arrays, into new memory or the caller's."""

import importlib
import importlib.util
import json
from typing import Any

from backspool import _native
from backspool._values import Values
from backspool.errors import InvalidError
from backspool.training.arrays import LIBRARIES, Library, NumPy, inverse, library_of
from backspool.training.outline import Unread, arrays_in, complete
from backspool.training.rng import restore_generator


class Unpacker:
    """One load. Every array is given a place, and then all are read in one call."""

    def __init__(self, saved: _native.Saved, device: Any, allow_pickle: bool) -> None:
        self.infos: dict[str, dict[str, Any]] = json.loads(saved.tensors())
        self.targets: dict[str, Any] = {}
        """The live arrays to fill, by name."""
        self._saved, self._device, self._values = saved, device, Values(allow_pickle)
        self._buffers: dict[str, list[Any]] = {}
        self._new: dict[str, Any] = {}
        self._finished: dict[str, Any] = {}

    def is_list(self, placeholder: dict[str, Any]) -> bool:
        """Whether it is a population that is not one array."""
        return "genomes" in self.infos[placeholder["name"]] and "library" not in placeholder

    def load(self, outline: Any) -> Any:
        copies = self._place_targets()
        for array in arrays_in(outline):
            if array.payload["name"] not in self.targets:
                self._allocate(array.payload)
        self._saved.read_into(list(self._buffers.items()))
        for library, target, source in copies:
            library.assign(target, source)
        return complete(outline, self._read)

    def _place_targets(self) -> list[tuple[Library, Any, Any | None]]:
        """Bytes go straight into a target that lies as they do, and overlaps no other."""
        copies: list[tuple[Library, Any, Any | None]] = []
        places = []
        for name, target in self.targets.items():
            library, order = library_of(target), self.infos[name].get("order")
            assert library
            as_saved = library.permute(target, order) if order else target
            places.append((library.address(as_saved) or ("", 0), name, library, as_saved))
        free_from, tenants = 0, dict[object, str]()
        for (device, start), name, library, as_saved in sorted(places, key=lambda one: one[0]):
            source, first = None, tenants.setdefault((device, start, as_saved.nbytes), name)
            if device and as_saved.nbytes and not self._saved.are_equal(first, name):
                raise InvalidError(f"{first} and {name} are tied, and differ in the checkpoint")
            if device == "cpu" and start >= free_from:
                free_from = start + as_saved.nbytes
            else:
                dtype = self.infos[name]["dtype"]
                source = library.empty(as_saved.shape, dtype, library.traits(as_saved))
            self._buffers[name] = [library.bytes_of(as_saved if source is None else source)]
            copies.append((library, as_saved, source))
        return copies

    def _allocate(self, placeholder: dict[str, Any]) -> None:
        name = self._origin(placeholder)
        info = self.infos[name]
        if name in self._new:
            return
        if self.is_list(placeholder):
            lens = [size for count, size in info["genomes"] for _ in range(count)]
            runs = placeholder.get("each", [[len(lens), None]])
            kinds = [kind for count, kind in runs for _ in range(count)]
            self._new[name] = list(zip(kinds, map(_empty_genome, kinds, lens), strict=True))
            self._buffers[name] = [
                _library(kind[2]).bytes_of(genome) if kind else genome
                for kind, genome in self._new[name]
            ]
        else:
            library = _library(placeholder)
            self._new[name] = library.empty(_shape_in_memory(info), info["dtype"], placeholder)
            self._buffers[name] = [library.bytes_of(self._new[name])]

    def _origin(self, placeholder: dict[str, Any]) -> str:
        """The name under which its bytes are read."""
        tied = placeholder.get("tied")
        return str(placeholder["name"] if tied is None or tied in self.targets else tied)

    def _read(self, unread: Unread) -> Any:
        match unread.tag, complete(unread.payload, self._read):
            case "array", placeholder:
                return self._array(placeholder)
            case "generator", described:
                return restore_generator(described)
            case "scalar", [dtype, traits, data]:
                array = NumPy().empty((), dtype, traits)
                NumPy().bytes_of(array)[:] = data
                return array[()]
            case "objects", [strings, shape, items]:
                numpy = NumPy().numpy
                kind = object if strings is None else numpy.dtypes.StringDType(**strings)
                array = numpy.empty(len(items), kind)
                for index, item in enumerate(items):
                    array[index] = item
                return array.reshape(shape)
            case "torch", [kind, spelled]:
                torch = importlib.import_module("torch")
                if kind == "dtype":
                    return getattr(torch, spelled.removeprefix("torch."))
                return torch.Size(spelled) if kind == "Size" else torch.device(spelled)
            case tag, payload:
                return self._values.readers[f"${tag}"](payload)

    def _array(self, placeholder: dict[str, Any]) -> Any:
        name, origin = placeholder["name"], self._origin(placeholder)
        if name in self.targets:
            return self.targets[name]
        if self.is_list(placeholder):
            return [
                _library(kind[2]).finish(genome, kind[2], self._device) if kind else bytes(genome)
                for kind, genome in self._new[name]
            ]
        library, info = _library(placeholder), self.infos[name]
        # Moved once, so that tied weights are still tied on the device.
        if origin not in self._finished:
            place = {"device": placeholder["device"]} if "device" in placeholder else {}
            self._finished[origin] = library.finish(self._new[origin], place, self._device)
        array, shape = self._finished[origin], _shape_in_memory(info)
        array = array if list(array.shape) == shape else array.reshape(shape)
        array = library.permute(array, inverse(info["order"])) if "order" in info else array
        return library.finish(array, placeholder, self._device)


def _library(traits: dict[str, Any]) -> Library:
    """An array that Python did not save has none of its own."""
    name = traits.get("library") or ("torch" if importlib.util.find_spec("torch") else "numpy")
    return LIBRARIES[name]()


def _shape_in_memory(info: dict[str, Any]) -> list[int]:
    return [info["shape"][axis] for axis in info.get("order", range(len(info["shape"])))]


def _empty_genome(kind: list[Any] | None, size: int) -> Any:
    if kind is None:
        return bytearray(size)
    dtype, shape, traits = kind
    return _library(traits).empty(shape, dtype, traits)
