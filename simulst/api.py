"""The Python interface: load a model, open a stream, push samples, get commits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike, fspath

import numpy as np

from simulst.audio.voice import SileroDetector
from simulst.models import download, loading
from simulst.models.adapter import Adapter
from simulst.models.hardware import Hardware
from simulst.models.precision import parse_precision
from simulst.models.registry import Card
from simulst.samples import SAMPLE_RATE
from simulst.settings import Settings
from simulst.streaming.commit import Stream
from simulst.streaming.stream import ChunkedStream
from simulst.task import Task, Term


@dataclass(frozen=True)
class Model:
    """Weights in memory. One model serves any number of streams."""

    card: Card
    adapter: Adapter

    def stream(
        self,
        *,
        target: str,
        source: str | None = None,
        glossary: Iterable[str | Term] = (),
        context: str = "",
        settings: Settings | None = None,
    ) -> Stream:
        """Start on a recording. Languages are codes or names; with equal ones it transcribes."""
        return self.open(Task.of(source, target, glossary, context), settings or Settings())

    def warm_up(self, task: Task, settings: Settings) -> None:
        """Pay for the first call's set-up now, instead of with the first words."""
        stream = self.open(task, replace(settings, voice_gate=False))
        stream.buffer(np.zeros(SAMPLE_RATE, np.float32))
        stream.finish()

    def open(self, task: Task, settings: Settings) -> ChunkedStream:
        self.card.require(task)
        settings = self.card.family.complete(settings)
        detector = SileroDetector() if settings.voice_gate else None
        return ChunkedStream(self.adapter.policy(task, settings), settings, detector)


def load_model(
    name: str | PathLike[str] = "whisper-small", *, device: str | None = None, dtype: str | None = None
) -> Model:
    """Load a model by name, hub id or folder, downloading it if need be.

    The defaults are the GPU if there is one, and the fastest sound precision for the device.
    """
    card = download.identify(fspath(name))
    return Model(card, loading.load(card, Hardware.find(device, parse_precision(dtype) if dtype else None)))
