"""What Whisper keeps of each window's audio, in one of two layouts: `compact_cache` and `pooled_cache`."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from torch import Tensor

from simulst.decoding.kv_cache import Layout
from simulst.models.whisper.model import AudioAttention
from simulst.samples import Samples


class Window(NamedTuple):
    """Audio to be encoded into a row of the cache."""

    row: int
    audio: Samples
    frames: int
    """Those of the audio and of some silence after it."""
    settled: int = 0
    """How many frames the row holds already."""
    will_grow: bool = False


class EncoderCache(Hashable, Protocol):
    """The keys and values of the encoder's layers and of the decoder's cross-attention, for each row."""

    @property
    def audio_start(self) -> int:
        """Where the first frame is among the keys."""

    @property
    def lengths(self) -> Sequence[int]:
        """All that `length` can be, if they are few."""

    def encode(self, windows: Sequence[Window]) -> None: ...

    def length(self, window: Window) -> int:
        """How many keys must be read for an encoded window."""

    def attention(self, layout: Layout, length: int, /) -> AudioAttention: ...

    def read_keys(
        self, layers: Tensor, heads: Tensor, rows: Tensor, slots: Tensor, length: int, /
    ) -> tuple[Tensor, Tensor]:
        """As `AttentionRows` asks for them."""

    def save(self, window: Window) -> Any:
        """What a longer window needs of this one, so that another stream can have its row."""

    def restore(self, row: int, saved: Any) -> None: ...

    def discard(self, row: int) -> None: ...

    def clear(self) -> None: ...

    def exercise(self, rng: np.random.Generator) -> None: ...
