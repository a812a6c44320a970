"""A trained MoChA model's folder: writing it, and loading it like any other model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import safetensors.torch
import torch

from simulst.errors import SimulstError
from simulst.files import write_whole
from simulst.models.family import MOCHA
from simulst.models.mocha.config import CONFIG, PIECES, WEIGHTS, Config
from simulst.models.mocha.network import Network
from simulst.models.mocha.pieces import Pieces
from simulst.models.mocha.policy import MochaPolicy
from simulst.settings import Settings
from simulst.task import Task

_APPLICABLE = ("chunk_s", "max_window_s", "voice_gate", "pause_s")


@dataclass(frozen=True)
class Mocha:
    config: Config
    network: Network
    pieces: Pieces

    def tune(self) -> None:
        self.network.eval().requires_grad_(False)

    def policy(self, task: Task, settings: Settings) -> MochaPolicy:
        if task.glossary or task.context:
            raise SimulstError("A MoChA model reads no glossary or context. Leave them out.")
        usual = MOCHA.complete(Settings(rule="offline" if settings.rule == "offline" else "attention"))
        for name in (field.name for field in fields(Settings) if field.name not in _APPLICABLE):
            if getattr(settings, name) != getattr(usual, name):
                raise SimulstError(
                    f"A MoChA model has learnt when to write, and has no {name}. Leave it out."
                )
        return MochaPolicy(self.network, self.pieces, settings)

    def stream_bytes(self, settings: Settings) -> float:
        return math.inf  # its streams share no passes, so one at a time is the fastest

    def save(self, folder: Path) -> None:
        """The config comes last, since it is what makes the folder a model."""
        write_whole(folder / PIECES, self.pieces.model)
        write_whole(folder / WEIGHTS, safetensors.torch.save(self.network.state_dict()))
        write_whole(folder / CONFIG, self.config.to_json().encode())


def load(folder: Path, weights: Sequence[Path], device: torch.device, dtype: torch.dtype) -> Mocha:
    config, pieces = Config.read(folder / CONFIG), Pieces((folder / PIECES).read_bytes())
    network = Network(config.model, len(pieces))
    network.load_state_dict(safetensors.torch.load_file(weights[0]))
    return Mocha(config, network.to(device, dtype), pieces)
