"""The device, the precision that suits it, and whether a model fits."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from simulst.decoding.cpu_linear import has_bfloat16, has_int8
from simulst.errors import DeviceError, OutOfMemory, SimulstError, first_line
from simulst.models.family import Family
from simulst.models.precision import Precision, needed_bytes

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")
# As Linux, Windows, MPS and CUDA's libraries put it.
_OUT_OF_MEMORY = re.compile(r"allocate memory|not enough memory|out of memory|_ALLOC(ATION)?_FAILED")
_GPU_FAULT = re.compile(r"CUDA|CUBLAS|cuDNN|cuFFT|HIP error")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precisions: tuple[Precision, ...]
    """Best first."""
    free_bytes: float

    @classmethod
    def find(cls, device: str | None = None, precision: Precision | None = None) -> "Hardware":
        found = _named_device(device) if device else _default_device()
        if precision == "int8" and not (found.type == "cpu" and has_int8()):
            raise SimulstError("int8 needs an x86 CPU, and a torch with FBGEMM. Leave --dtype out.")
        return cls(found, (precision,) if precision else _precisions(found), free_bytes(found))

    def precision_for(self, parameters: float, family: Family) -> Precision | None:
        """The best precision in which a model of this size fits, if any."""
        needs = {p: needed_bytes(parameters, family.read_as(p)) for p in self._choices(family)}
        return next((p for p, needed in needs.items() if needed <= self.free_bytes), None)

    def shortage(self, name: str, parameters: float, family: Family) -> str:
        needed = needed_bytes(parameters, family.read_as(self._choices(family)[-1]))
        return f"{name} needs {needed / 1e9:.1f} GB and {self.device} has {self.free_bytes / 1e9:.1f} GB free"

    def _choices(self, family: Family) -> Sequence[Precision]:
        return [each for each in self.precisions if each in family.precisions] or family.precisions[:1]


@contextmanager
def reporting_device_errors(
    remedy: str = "Close other programs, or use a smaller model or window.",
) -> Iterator[None]:
    """`remedy` is for running out of memory. torch raises a plain RuntimeError for most of these."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
            raise OutOfMemory(f"Out of memory. {remedy}") from error
        if _GPU_FAULT.search(first_line(error)):
            raise DeviceError(
                f"The GPU failed ({first_line(error)}). Check its driver, or use --device cpu."
            ) from error
        raise


def _default_device() -> torch.device:
    if torch.cuda.is_available():
        try:
            return _working_device("cuda")
        except RuntimeError as error:  # such as a card that is too old for this build of torch
            log.warning("The GPU cannot be used (%s). Going on with the CPU.", first_line(error))
    return torch.device("cpu")


def _named_device(name: str) -> torch.device:
    try:
        return _working_device(name)
    except Exception as error:  # each backend has its own way of being absent
        cause = f" ({first_line(error)})" if _GPU_FAULT.search(first_line(error)) else ""
        raise SimulstError(
            f"Device {name!r} is not available{cause}. Use cpu, or cuda on a machine with a GPU."
        ) from error


def _working_device(name: str) -> torch.device:
    device = torch.device(name.lower())
    with warnings.catch_warnings(action="ignore"):  # a page about an unsupported card
        torch.ones(1, device=device).add(1).item()
    return device


def _precisions(device: torch.device) -> tuple[Precision, ...]:
    if device.type == "cuda":
        return ("bfloat16",) if torch.cuda.get_device_capability(device) >= (8, 0) else ("float16",)
    if device.type != "cpu":
        return ("float16",)
    if has_bfloat16():
        return ("bfloat16",)
    # Emulated bfloat16 is slow, but half the size.
    return ("int8", "float32", "bfloat16") if has_int8() else ("float32", "bfloat16")


def free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, where there is one
        free = min(free, int(_CGROUP_LIMIT.read_text()) - psutil.Process().memory_info().rss)
    return free
