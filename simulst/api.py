"""The Python interface: load a model, open a stream, push samples, get commits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from threading import RLock
from typing import Any

import numpy as np

from simulst.audio.voice import SileroDetector
from simulst.errors import SimulstError
from simulst.models import download, loading, registry
from simulst.models.adapter import ModelRunner
from simulst.models.family import Card
from simulst.models.hardware import Hardware
from simulst.models.precision import parse_precision
from simulst.samples import SAMPLE_RATE
from simulst.settings import ResolvedSettings, Settings
from simulst.streaming.commit import Stream
from simulst.streaming.pushed import PushedStream
from simulst.streaming.stream import ChunkedStream
from simulst.task import Task, Term
from simulst.typed_toml import from_table


@dataclass(frozen=True)
class Model:
    """Weights in memory. One model serves any number of streams."""

    card: Card
    runner: ModelRunner
    _lock: RLock = field(default_factory=RLock, compare=False, repr=False)

    def stream(
        self,
        *,
        target: str,
        source: str | None = None,
        glossary: Iterable[str | Term] = (),
        context: str = "",
        settings: Settings | Mapping[str, Any] | None = None,
        sample_rate: int = SAMPLE_RATE,
    ) -> Stream:
        """Start on a recording. Languages are codes or names; with equal ones it transcribes."""
        if isinstance(settings, Mapping | None):
            settings = from_table(Settings, settings or {})
        if not isinstance(settings, Settings):
            raise SimulstError(
                f"settings cannot be {settings!r}. Give Settings(...) or Settings.from_toml(path)."
            )
        with self._lock:
            return PushedStream(
                self.open(Task.of(source, target, glossary, context), settings), sample_rate, self._lock
            )

    def warm_up(self, task: Task, settings: Settings) -> None:
        """Pay for the first call's set-up now, instead of with the first words."""
        stream = self.open(task, replace(settings, voice_gate=False))
        stream.buffer(np.zeros(SAMPLE_RATE, np.float32))
        stream.finish()

    def open(self, task: Task, settings: Settings) -> ChunkedStream:
        resolved = self._resolve(task, settings)
        detector = SileroDetector() if resolved.voice_gate else None
        return ChunkedStream(self.runner.policy(task, resolved), resolved, task.target.tag, detector)

    def reserve(self, task: Task, settings: Settings, streams: int | None = None) -> int:
        """Prepare to batch `streams` such streams, or as many as suit the device. Returns how many."""
        return self.runner.reserve(task, self._resolve(task, settings), streams)

    def _resolve(self, task: Task, settings: Settings) -> ResolvedSettings:
        registry.require(self.card, task)
        return self.card.family.resolve(settings)


def load_model(
    name: str | PathLike[str] = "whisper-small", *, device: str | None = None, dtype: str | None = None
) -> Model:
    """Load a model by name, hub id or folder, downloading it if need be.

    The defaults are the GPU if there is one, and the precision that suits the device.
    """
    card = download.identify(fspath(name))
    precision = parse_precision(dtype) if dtype else None
    if precision:
        card.family.require(precision)
    return Model(card, loading.load(card, Hardware.find(device, precision)))
