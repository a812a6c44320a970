"""All that a run needs in order to go on after a kill, in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from simulst.errors import SimulstError, require_known_format
from simulst.files import write_whole

FORMAT = 1


@dataclass
class Position:
    """How far a run has come."""

    identity: dict[str, Any]
    """The recipe, languages and data, none of which may change on the way."""
    steps: int = 0
    batches: int = 0
    """Over all devices."""
    progress: float = 0.0
    """The share of the schedule that is done."""
    elapsed_s: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)
    """The losses at each hundredth of the schedule, and the dev scores where they were taken."""

    @property
    def best(self) -> dict[str, float] | None:
        """Of equal scores, the later."""
        scored = [entry for entry in reversed(self.history) if "dev_chrf" in entry]
        return max(scored, key=lambda entry: entry["dev_chrf"], default=None)


@dataclass(frozen=True)
class TrainingState:
    position: Position
    pieces: bytes
    weights: dict[str, torch.Tensor]
    optimizer: dict[str, torch.Tensor]

    def write(self, path: Path) -> None:
        tensors = {"pieces": torch.frombuffer(bytearray(self.pieces), dtype=torch.uint8)}
        for part in ("weights", "optimizer"):
            tensors |= {f"{part}:{name}": value.contiguous() for name, value in getattr(self, part).items()}
        metadata = {"format": str(FORMAT), "position": json.dumps(asdict(self.position))}
        write_whole(path, safetensors.torch.save(tensors, metadata))

    @classmethod
    def read(cls, path: Path) -> "TrainingState":
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata()
            require_known_format(path, int(metadata["format"]), FORMAT)
            tensors = safetensors.torch.load(path.read_bytes())
            weights, optimizer = (
                {name.removeprefix(part): value for name, value in tensors.items() if name.startswith(part)}
                for part in ("weights:", "optimizer:")
            )
            position = Position(**json.loads(metadata["position"]))
            return cls(position, tensors["pieces"].numpy().tobytes(), weights, optimizer)
        except (SafetensorError, OSError, KeyError, TypeError, ValueError):
            raise SimulstError(f"{path} is damaged. Train into another folder.") from None
