"""Silero's voice detector, at any recording level.

Its package calls the network once for each frame. Only the last layers are recurrent, so here the
package's weights run on all frames of a chunk at once.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from simulst.samples import Samples

_LEVEL, _MAX_GAIN = 0.3, 300.0
_PEAK_DECAY = 0.97  # per frame: half in 0.7 s
_DIGITAL_SILENCE = 2e-5
_OVERLAP = 64  # each frame is heard with the end of the one before it
_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}


class SileroDetector:
    """Holds the recurrent state of one stream."""

    frame = 512

    def __init__(self) -> None:
        self._peak = 0.0
        self._overlap = torch.zeros(1, _OVERLAP)
        self._state = (torch.zeros(1, 128), torch.zeros(1, 128))

    def __call__(self, frames: Samples) -> NDArray[np.float32]:
        """[frames, 512] -> the probability that each holds speech."""
        frames = frames - frames.mean(axis=1, keepdims=True)
        peaks = np.abs(frames).max(axis=1)
        for index, peak in enumerate(peaks.tolist()):
            peaks[index] = self._peak = max(peak, self._peak * _PEAK_DECAY)
        speech, audible = np.zeros_like(peaks), peaks >= _DIGITAL_SILENCE
        if audible.any():
            gains = np.minimum(_LEVEL / peaks[audible], _MAX_GAIN)
            speech[audible] = self.probabilities(torch.from_numpy(frames[audible] * gains[:, None])).numpy()
        return speech

    @torch.inference_mode()
    def probabilities(self, frames: Tensor) -> Tensor:
        """The network alone."""
        weights, ends = _weights(), torch.cat([self._overlap, frames[:, -_OVERLAP:]])
        self._overlap = ends[-1:]
        x = nn.functional.pad(torch.cat([ends[:-1], frames], dim=1), (0, _OVERLAP), "reflect")
        x = torch.hypot(*(x.unfold(1, 256, 128) @ weights["stft_conv.weight"][:, 0].T).mT.chunk(2, dim=1))
        for name, stride in _STRIDES.items():
            x = torch.conv1d(x, weights[f"{name}.weight"], weights[f"{name}.bias"], stride, padding=1).relu()
        cell = [weights[f"lstm_cell.{name}"] for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")]
        outputs = []
        for features in x[..., 0].split(1):
            self._state = torch.lstm_cell(features, self._state, *cell)
            outputs.append(self._state[0])
        logits = torch.cat(outputs).relu() @ weights["final_conv.weight"][0, :, 0]
        return (logits + weights["final_conv.bias"]).sigmoid()


@cache
def _weights() -> dict[str, Tensor]:
    """Found without importing the package, which would set torch to one thread."""
    return load_file(
        str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors"))
    )
