"""Fill a network from safetensors files, one tensor at a time, accounting for every name.

`from_pretrained` leaves unmatched weights random, needs every shard of an index, and holds a whole
file in memory beside the network. Here a mismatch is an error and the peak is one tensor.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open

from simulst.errors import SimulstError
from simulst.models.precision import Shape, tensor_shapes


@dataclass(frozen=True)
class Slot:
    """A weight of the network, and the published tensors that make it."""

    weight: torch.Tensor
    parts: Mapping[str, Shape]
    combine: Callable[..., torch.Tensor] = lambda tensor: tensor

    @classmethod
    def of(cls, weight: torch.Tensor, name: str) -> "Slot":
        return cls(weight, {name: tuple(weight.shape)})


def find_mismatch(
    slots: Sequence[Slot], published: Mapping[str, Shape], unused: re.Pattern[str]
) -> str | None:
    """The first way in which `published` differs from what the slots need, if there is one."""
    needed = {name: shape for slot in slots for name, shape in slot.parts.items()}
    for name, shape in needed.items():
        if name not in published:
            return f"weight {name} is missing"
        if published[name] != shape:
            return f"weight {name} has shape {published[name]}, not {shape}"
    unexpected = (name for name in published if name not in needed and not unused.search(name))
    return next((f"weight {name} is unexpected" for name in unexpected), None)


def fill(slots: Sequence[Slot], files: Sequence[Path], unused: re.Pattern[str]) -> None:
    homes: dict[str, Path] = {}
    shapes: dict[str, Shape] = {}
    for path in files:
        for name, shape in tensor_shapes(path).items():
            homes[name], shapes[name] = path, shape
    if mismatch := find_mismatch(slots, shapes, unused):
        raise SimulstError(f"{files[0].parent}: {mismatch}. Use the checkpoint as it was published.")
    for slot in slots:
        parts = [_read_tensor(homes[name], name).to(slot.weight.device) for name in slot.parts]
        slot.weight.copy_(slot.combine(*parts))


def _read_tensor(path: Path, name: str) -> torch.Tensor:
    # Opened anew each time: the pages of a mapped file count as ours for as long as it is open.
    with safe_open(path, "pt") as file:
        return file.get_tensor(name)
