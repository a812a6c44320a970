"""SeamlessM4T's speech encoder: from samples to a frame for every 160 ms."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import relu

from simulst.decoding.buckets import stack_clips
from simulst.models.encoder_decoder.network import Encoder
from simulst.models.log_mel import HOP, WINDOW, is_padding
from simulst.models.seamless.conformer import (
    STRIDE,
    ConformerLayer,
    FeedForward,
    LengthAdaptor,
    Sizes,
    context,
)
from simulst.models.seamless.features import BINS, MIN_SAMPLES, PAIR, FilterBank, n_pairs
from simulst.models.weights import EmptyLinear, Slot
from simulst.samples import Samples

FRAME = STRIDE * PAIR
"""In samples."""

_PUBLISHED_NAMES = {
    "input_norm": "feature_projection.layer_norm",
    "projection": "feature_projection.projection",
    "layers": "encoder.layers",
    "norm": "encoder.layer_norm",
    "ffn": "intermediate_ffn",
    "adaptor": "adapter.layers.0",
    "output_norm": "inner_layer_norm",
}


def frame_starts(samples: int) -> NDArray[np.int64]:
    """The adaptor pads half a frame on each side, so the first is half as long."""
    count = n_pairs(max(samples, MIN_SAMPLES)) // STRIDE + 1
    return np.maximum(0, FRAME * np.arange(count) - FRAME // 2)


class SpeechEncoder(Encoder):
    lengths, frames_per_pass, batches_on_cpu = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512), 1024, False

    def __init__(self, sizes: Sizes, **place: Any) -> None:
        super().__init__()
        self._sizes, self._features = sizes, FilterBank(place["device"])
        self.input_norm = nn.LayerNorm(2 * BINS, **place)
        self.projection = EmptyLinear(2 * BINS, sizes.width, **place)
        self.layers = nn.ModuleList(ConformerLayer(sizes, **place) for _ in range(sizes.layers))
        self.norm = nn.LayerNorm(sizes.width, **place)
        self.ffn = FeedForward(sizes, relu, **place)
        self.adaptor = LengthAdaptor(sizes, **place)
        self.output_norm = nn.LayerNorm(sizes.width, **place)

    def slots(self) -> Iterator[Slot]:
        for name, weight in self.state_dict().items():
            module, _, rest = name.partition(".")
            if not name.endswith("num_batches_tracked"):
                shaped = weight[..., None] if "pointwise_conv" in name else weight
                yield Slot.of(shaped, f"speech_encoder.{_PUBLISHED_NAMES[module]}.{rest}")

    def n_frames(self, source_length: int) -> int:
        return len(frame_starts(source_length))

    def padded(self, sources: Sequence[Samples], frames: int) -> NDArray[np.float32]:
        return stack_clips(sources, frames * FRAME + WINDOW - HOP)

    def random_source(self, rng: np.random.Generator, frames: int) -> Samples:
        return 0.1 * rng.standard_normal(frames * FRAME, np.float32)

    def forward(self, sources: Tensor, source_lengths: Tensor, attn_mask: Tensor) -> Tensor:
        x = self.projection(self.input_norm(self._features(sources, source_lengths).to(attn_mask.dtype)))
        batch = context(self._sizes, is_padding(n_pairs(source_lengths), x.shape[1]), x.dtype)
        for layer in self.layers:
            x = layer(x, batch)
        x = self.norm(x)
        x = x.add(self.ffn(x), alpha=0.5)
        return self.output_norm(self.adaptor(x, batch.is_padding, attn_mask))
