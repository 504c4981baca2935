"""NumPy's arrays and torch's tensors, behind the few operations that storing them takes."""

import ctypes
import importlib
import sys
from collections.abc import Sequence
from typing import Any

Traits = dict[str, Any]
"""What an array is besides its shape and bytes. `library` names the class that reads it."""


class NumPy:
    def __init__(self) -> None:
        self.numpy: Any = importlib.import_module("numpy")

    def dtype_name(self, array: Any) -> str:
        dtype = array.dtype
        is_number = dtype.kind in "biufc" or dtype.type.__module__ == "ml_dtypes"
        return str(dtype.name) if is_number and dtype.isnative else f"numpy:{dtype}"

    def traits(self, array: Any) -> Traits:
        if array.dtype.type.__module__ == "ml_dtypes":
            return {"library": "numpy", "ml_dtype": array.dtype.name}
        return {"library": "numpy", "descr": self.numpy.lib.format.dtype_to_descr(array.dtype)}

    def memory_order(self, array: Any) -> list[int]:
        return _outermost_first(array.strides, array.flags.c_contiguous)

    def permute(self, array: Any, order: Sequence[int]) -> Any:
        return array.transpose(order)

    def address(self, array: Any) -> tuple[str, int] | None:
        """Where its bytes are, if they lie in row-major order and mean what they say."""
        return ("cpu", array.ctypes.data) if array.flags.c_contiguous else None

    def bytes_of(self, array: Any) -> memoryview:
        """In row-major order. It is the array's own memory, if that has an `address` on the CPU."""
        return memoryview(self.numpy.ascontiguousarray(array).reshape(-1).view("uint8"))

    def empty(self, shape: Sequence[int], dtype: str, traits: Traits) -> Any:
        if "ml_dtype" in traits:
            return self.numpy.empty(shape, getattr(importlib.import_module("ml_dtypes"), dtype))
        descr = traits.get("descr", dtype)
        return self.numpy.empty(shape, self.numpy.lib.format.descr_to_dtype(descr))

    def finish(self, array: Any, traits: Traits, device: Any) -> Any:
        return array

    def is_writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def assign(self, target: Any, source: Any | None) -> None:
        """`source` is `None` if the bytes have been put in place already."""
        if source is not None:
            target[...] = source


class Torch:
    def __init__(self) -> None:
        self.torch: Any = importlib.import_module("torch")

    def dtype_name(self, tensor: Any) -> str:
        return str(tensor.dtype).removeprefix("torch.")

    def traits(self, tensor: Any) -> Traits:
        unusual = {
            "device": not tensor.is_cpu and str(tensor.device),
            "requires_grad": tensor.requires_grad,
            "parameter": type(tensor) is self.torch.nn.Parameter,
        }
        return {"library": "torch"} | {name: value for name, value in unusual.items() if value}

    def memory_order(self, tensor: Any) -> list[int]:
        return _outermost_first(tensor.stride(), tensor.is_contiguous())

    def permute(self, tensor: Any, order: Sequence[int]) -> Any:
        return tensor.detach().permute(order)

    def address(self, tensor: Any) -> tuple[str, int] | None:
        is_plain = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
        return (str(tensor.device), tensor.data_ptr()) if is_plain else None

    def bytes_of(self, tensor: Any) -> memoryview:
        # Not through `numpy()`: NumPy may be absent, and lacks most of the small types.
        plain = tensor.detach().resolve_conj().resolve_neg().contiguous().cpu()
        memory: Any = (ctypes.c_char * plain.nbytes).from_address(plain.data_ptr())
        memory.owner = plain
        return memoryview(memory).cast("B")

    def empty(self, shape: Sequence[int], dtype: str, traits: Traits) -> Any:
        return self.torch.empty(shape, dtype=getattr(self.torch, dtype), device="cpu")

    def finish(self, tensor: Any, traits: Traits, device: Any) -> Any:
        if device is None and "device" in traits:
            saved = self.torch.device(traits["device"])
            present = self.torch.get_device_module(saved).device_count()
            device = saved if (saved.index or 0) < present else None
        tensor = tensor if device is None else tensor.to(device)
        if traits.get("parameter"):
            return self.torch.nn.Parameter(tensor, traits.get("requires_grad", False))
        return tensor.detach().requires_grad_() if traits.get("requires_grad") else tensor

    def is_writable(self, tensor: Any) -> bool:
        return all(
            stride or size < 2 for stride, size in zip(tensor.stride(), tensor.shape, strict=True)
        )

    def assign(self, target: Any, source: Any | None) -> None:
        if source is None:
            # Autograd must hear of it, or it would go on using what it had saved.
            self.torch.autograd.graph.increment_version(target)
        else:
            target.detach().copy_(source)


Library = NumPy | Torch
LIBRARIES: dict[str, type[Library]] = {"numpy": NumPy, "torch": Torch}


def library_of(value: Any) -> Library | None:
    """`None` unless it is an array whose bytes are the whole of it."""
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    if numpy and type(value) in (numpy.ndarray, numpy.memmap) and not value.dtype.hasobject:
        return NumPy()
    if torch and type(value) in (torch.Tensor, torch.nn.Parameter):
        is_unusual = value.is_quantized or value.is_nested or value.is_meta
        return Torch() if value.layout == torch.strided and not is_unusual else None
    return None


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _outermost_first(strides: Sequence[int], is_row_major: bool) -> list[int]:
    """Empty for row-major order."""
    order = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
    return [] if is_row_major or order == sorted(order) else order
