"""A CUDA graph of the simulated card. Like a real one, it knows addresses and keeps no tensor alive."""

import weakref
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor


def tensors_in(*values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple | dict):
            found += tensors_in(*(value.values() if isinstance(value, dict) else value))
    return found


def _mapped(value, kind, convert):
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, dict):
        return {key: _mapped(each, kind, convert) for key, each in value.items()}
    return [_mapped(each, kind, convert) for each in value] if type(value) in (list, tuple) else value


@contextmanager
def unobserved():
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        yield


@dataclass(eq=False)
class _Memory:
    storage: weakref.ref
    last_use: int = 0
    """The last operator that reads or writes it."""


@dataclass
class _View:
    memory: _Memory
    dtype: torch.dtype
    geometry: tuple


class SimulatedGraph:
    _gpu = None  # the card sets it in a subclass

    def __init__(self):
        self._operators, self._launches = [], 0
        self._memories = weakref.WeakKeyDictionary()

    def capture_begin(self, *_, **__):
        self._gpu.capturing = self

    def capture_end(self):
        self._gpu.capturing = None

    def record(self, operator, args, kwargs, result, fresh, launches):
        """`fresh` are the storages that the operator has allocated."""
        args, kwargs = _mapped((args, kwargs), Tensor, self._view)
        made = [
            self._view(each).memory if each.untyped_storage() in fresh else None
            for each in tensors_in(result)
        ]
        self._operators.append((operator, args, kwargs, made))
        self._launches += launches

    def replay(self):
        self._gpu.counts.update(launch=1, replayed=self._launches)
        pool = {}  # in place of the memory that was allocated and freed during the capture

        def tensor(view):
            storage = pool[view.memory] if view.memory in pool else view.memory.storage()
            if storage is None:
                raise RuntimeError("CUDA error: an illegal memory access was encountered (a freed tensor)")
            return torch.empty(0, dtype=view.dtype).set_(storage, *view.geometry)

        with unobserved():
            for number, (operator, args, kwargs, made) in enumerate(self._operators):
                result = operator(*_mapped(args, _View, tensor), **_mapped(kwargs, _View, tensor))
                for memory, output in zip(made, tensors_in(result), strict=True):
                    if memory and (kept := memory.storage()) is not None:
                        kept.copy_(output.untyped_storage())
                    elif memory:
                        pool[memory] = output.untyped_storage()
                for memory in [each for each in pool if each.last_use <= number]:
                    del pool[memory]

    def _view(self, tensor):
        storage = tensor.untyped_storage()
        if not self._gpu.holds(tensor):
            return tensor
        memory = self._memories.setdefault(storage, _Memory(weakref.ref(storage)))
        memory.last_use = len(self._operators)
        return _View(memory, tensor.dtype, (tensor.storage_offset(), tensor.shape, tensor.stride()))
