"""Runs functions of host arrays on the device: eagerly, or on a GPU as CUDA graphs that check themselves.

A pass of a decoder is hundreds of small kernels, and launching them from Python takes several times as
long as running them. A graph launches them all at once, but only for the shapes that it was captured with.
"""

import gc
import logging
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from simulst.decoding.buckets import multiple_above
from simulst.errors import first_line

Exercise = Callable[[np.random.Generator], None]
"""Calls each function once with each shape that it can meet, on random inputs."""

# cuDNN's attention, which torch prefers on an H100, is left out: it builds a plan for each new shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_ALIGNMENT_BYTES = 256
_TOLERANCE = 1e-2  # relative; a graph runs the same kernels, so it is off by nothing or by far more

log = logging.getLogger(__name__)


class Executor:
    """One for each loaded model. Its graphs share memory, so a result is valid until the next call."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.uses_buckets = device.type == "cuda"
        self.replays = True
        self._has_failed = self._is_capturing = False
        self._graphs: dict[Hashable, _Graph] = {}
        self._inputs: Tensor | None = None
        self._pool: Any = None
        self._side_stream = torch.cuda.Stream(device) if self.uses_buckets else None

    @property
    def n_graphs(self) -> int:
        return len(self._graphs)

    def wrap(
        self, function: Callable[..., Any], written: Callable[..., Sequence[Tensor]] | None = None
    ) -> "DeviceFunction":
        """If `function` fills a cache, `written` takes the same arguments and reads that part back."""
        return DeviceFunction(self, function, written)

    def warm_up(self, exercise: Exercise, capture: bool) -> None:
        """Meet every shape now. To capture, that is done twice: the second time checks each graph."""
        if not self.uses_buckets:
            return
        rng = np.random.default_rng(0)
        torch.cuda.synchronize(self.device)
        with torch.cuda.device(self.device), torch.cuda.stream(self._side_stream):
            self._pool = torch.cuda.graph_pool_handle()
            self._is_capturing = capture and not self._has_failed
            try:
                exercise(rng)
                if self._is_capturing:
                    exercise(rng)
            finally:
                self._is_capturing = False
            torch.cuda.synchronize()
        self._graphs = {key: graph for key, graph in self._graphs.items() if graph.is_checked}
        torch.cuda.empty_cache()

    def release(self) -> None:
        """Drop all graphs, as must be done before the caches that they use are replaced."""
        self._graphs, self._inputs = {}, None
        if self.uses_buckets:
            gc.collect()  # also, a graph that is collected in the middle of a capture would spoil it
            torch.cuda.empty_cache()

    def run(self, function: "DeviceFunction", arrays: Sequence[NDArray[Any]], constants: Any) -> Any:
        key = (function, *(array.shape for array in arrays), *constants.items())
        graph = self._graphs.get(key)
        if self._is_capturing:
            try:
                return self._capture_or_check(key, function, arrays, constants)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError as error:
                log.warning("CUDA graphs failed (%s). Going on without them, more slowly.", first_line(error))
                self._graphs, self._has_failed, self._is_capturing = {}, True, False
        elif graph and self.replays:
            return graph.replay(arrays)
        return self.run_eagerly(function, arrays, constants)

    def run_eagerly(self, function: "DeviceFunction", arrays: Sequence[NDArray[Any]], constants: Any) -> Any:
        with sdpa_kernel(_ATTENTION_KERNELS) if self.uses_buckets else nullcontext():
            return function.compute(*self._upload(arrays), **constants)

    def _capture_or_check(
        self, key: Hashable, function: "DeviceFunction", arrays: Sequence[NDArray[Any]], constants: Any
    ) -> Any:
        inputs = self._upload(arrays)
        if graph := self._graphs.get(key):
            replayed = [each.clone() for each in function.observe(graph.replay(arrays), inputs, constants)]
            result = self.run_eagerly(function, arrays, constants)
            if not all(map(_agree, replayed, function.observe(result, inputs, constants))):
                raise RuntimeError("a replay differs from the eager pass")
            graph.is_checked = True
            return result
        with _refusing_syncs():  # an error here is harmless, whereas a failed capture may not be
            result = self.run_eagerly(function, arrays, constants)
        assert self._inputs is not None
        captured = torch.cuda.CUDAGraph()
        with sdpa_kernel(_ATTENTION_KERNELS):
            captured.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                output = function.compute(*inputs, **constants)
            finally:
                captured.capture_end()
        self._graphs[key] = _Graph(captured, self._inputs, output)
        return result

    def _upload(self, arrays: Sequence[NDArray[Any]]) -> list[Tensor]:
        if not self.uses_buckets:
            return [torch.from_numpy(array).to(self.device) for array in arrays]
        *starts, size = _offsets(arrays)
        if self._inputs is None or len(self._inputs) < size:  # earlier graphs keep the earlier buffer
            self._inputs = torch.empty(size, dtype=torch.uint8, device=self.device)
        _copy_into(self._inputs, arrays)
        return [
            self._inputs[start : start + array.nbytes]
            .view(getattr(torch, array.dtype.name))
            .view(array.shape)
            for start, array in zip(starts, arrays, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class DeviceFunction:
    """Takes NumPy arrays, which arrive as tensors, and hashable constants by keyword."""

    executor: Executor
    compute: Callable[..., Any]
    written: Callable[..., Sequence[Tensor]] | None

    def __call__(self, *arrays: NDArray[Any], **constants: Hashable) -> Any:
        return self.executor.run(self, arrays, constants)

    def eager(self, *arrays: NDArray[Any], **constants: Any) -> Any:
        """For a call that cannot be captured."""
        return self.executor.run_eagerly(self, arrays, constants)

    def observe(self, result: Any, inputs: Sequence[Tensor], constants: Any) -> Sequence[Tensor]:
        return self.written(*inputs, **constants) if self.written else result.unbind()


@dataclass
class _Graph:
    captured: torch.cuda.CUDAGraph
    inputs: Tensor
    output: Any
    is_checked: bool = False

    def replay(self, arrays: Sequence[NDArray[Any]]) -> Any:
        _copy_into(self.inputs, arrays)
        self.captured.replay()
        return self.output


def _offsets(arrays: Sequence[NDArray[Any]]) -> list[int]:
    return [0, *accumulate(multiple_above(array.nbytes, _ALIGNMENT_BYTES) for array in arrays)]


def _copy_into(buffer: Tensor, arrays: Sequence[NDArray[Any]]) -> None:
    """One copy from pinned memory, so the host does not wait. torch reuses that only once it is read."""
    *starts, size = _offsets(arrays)
    staging = torch.empty(size, dtype=torch.uint8, pin_memory=True)
    for start, array in zip(starts, arrays, strict=True):
        np.ndarray(array.shape, array.dtype, staging.numpy().data, start)[...] = array
    buffer[:size].copy_(staging, non_blocking=True)


def _agree(replayed: Tensor, eager: Tensor) -> bool:
    """Where the eager pass itself overflows, as it may on random inputs, there is nothing to compare."""
    is_finite = eager.isfinite()
    replayed, eager = (each.float().where(is_finite, 0) for each in (replayed, eager))
    return bool((replayed - eager).norm() <= _TOLERANCE * eager.norm())


@contextmanager
def _refusing_syncs() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # that the mode is a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)
