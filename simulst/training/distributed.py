"""The processes that train together: one, or those that torchrun started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed, nn

from simulst.models.hardware import Hardware

_TIMEOUT = timedelta(hours=12)  # the others wait while rank 0 computes a corpus's features


@dataclass(frozen=True)
class ProcessGroup:
    rank: int
    size: int
    device: torch.device
    precision: torch.dtype
    """Of the encoder's products. Weights are kept in float32."""

    @classmethod
    def join(cls, device: str | None) -> "ProcessGroup":
        size = int(os.environ.get("WORLD_SIZE", 1))
        if size > 1 and device in (None, "cuda") and torch.cuda.is_available():
            device = f"cuda:{os.environ['LOCAL_RANK']}"
            torch.cuda.set_device(device)
        hardware = Hardware.find(device)
        if size > 1:
            distributed.init_process_group(
                "nccl" if hardware.device.type == "cuda" else "gloo", timeout=_TIMEOUT
            )
        precision = torch.bfloat16 if hardware.precisions[0] == "bfloat16" else torch.float32
        return cls(int(os.environ.get("RANK", 0)) if size > 1 else 0, size, hardware.device, precision)

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    @contextmanager
    def main_first(self) -> Iterator[None]:
        if not self.is_main:
            self.broadcast(0)
        yield
        if self.is_main:
            self.broadcast(0)

    def broadcast(self, *values: float) -> list[float]:
        """The values of rank 0, in every process."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.broadcast(tensor, 0)
        return tensor.tolist()

    def data_parallel(self, module: nn.Module) -> nn.Module:
        """`module` with its gradients averaged over the group."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(module, find_unused_parameters=True)
