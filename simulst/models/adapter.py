"""What the rest of simulst asks of a family's weights."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from simulst.settings import Settings
from simulst.streaming.attention.policy import Window
from simulst.streaming.request import Decoder
from simulst.streaming.stream import Policy
from simulst.task import Task


class Adapter(Protocol):
    network: Any

    def policy(self, task: Task, settings: Settings) -> Policy:
        """The state of one new stream."""

    def stream_bytes(self, settings: Settings) -> float:
        """About the most memory that one more stream adds to a pass."""


class AttentionModel(ABC):
    """An adapter for a model that was trained offline, and streams under the attention policy."""

    network: Any
    decoder_shape: tuple[int, int]
    """Layers and heads."""

    @abstractmethod
    def decoder(self, task: Task, settings: Settings) -> Decoder: ...

    @abstractmethod
    def stream_bytes(self, settings: Settings) -> float: ...

    def policy(self, task: Task, settings: Settings) -> Policy:
        return Window(self.decoder(task, settings), settings, task.target.code)
