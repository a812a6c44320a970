"""The device, the precision that suits it, and whether a model fits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch

from simulst.decoding.cpu_linear import has_bfloat16, has_int8
from simulst.errors import OutOfMemory, SimulstError
from simulst.models.family import Family
from simulst.models.precision import Precision, needed_bytes

_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precisions: tuple[Precision, ...]
    """Best first."""
    free_bytes: float

    @classmethod
    def find(cls, device: str | None = None, precision: Precision | None = None) -> "Hardware":
        found = _open_device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        if precision == "int8" and not (found.type == "cpu" and has_int8()):
            raise SimulstError("int8 needs an x86 CPU, and a torch with FBGEMM. Leave --dtype out.")
        return cls(found, (precision,) if precision else _precisions(found), free_bytes(found))

    def precision_for(self, parameters: float, family: Family) -> Precision | None:
        """The best precision in which a model of this size fits, if any."""
        return next(
            (p for p in self._choices(family) if needed_bytes(parameters, p) <= self.free_bytes), None
        )

    def shortage(self, name: str, parameters: float, family: Family) -> str:
        needed = needed_bytes(parameters, self._choices(family)[-1])
        return f"{name} needs {needed / 1e9:.1f} GB and {self.device} has {self.free_bytes / 1e9:.1f} GB free"

    def _choices(self, family: Family) -> Sequence[Precision]:
        return [each for each in self.precisions if each in family.precisions] or family.precisions[:1]


@contextmanager
def reporting_out_of_memory(
    remedy: str = "Close other programs, or use a smaller model or window.",
) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # On a CPU torch raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise OutOfMemory(f"Out of memory. {remedy}") from error
        raise


def _open_device(name: str) -> torch.device:
    try:
        device = torch.device(name.lower())
        torch.zeros(1, device=device).item()
    except Exception as error:  # each backend has its own way of being absent
        raise SimulstError(
            f"Device {name!r} is not available. Use cpu, or cuda on a machine with a GPU."
        ) from error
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
