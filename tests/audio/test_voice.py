import subprocess
import sys

import numpy as np
import pytest
import torch

from simulst.audio.voice import SileroDetector
from tests.support.sounds import noise, silence, speech


def framed(*parts):
    audio = np.concatenate(parts)
    return audio[: len(audio) // 512 * 512].reshape(-1, 512)


@pytest.mark.skipif(not hasattr(torch.jit, "load"), reason="Silero's own needs TorchScript")
def test_the_network_equals_sileros_own(tmp_path):
    """Theirs runs in another process, because its import sets torch to one thread."""
    frames = framed(noise(1), speech(0, 4))
    np.save(tmp_path / "frames.npy", frames)
    script = "import numpy, silero_vad, torch; network = silero_vad.load_silero_vad()"
    script += "; print(*(network(frame, 16000).item() for frame in torch.tensor(numpy.load('frames.npy'))))"
    expected = np.array(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split(), float)
    assert expected.min() < 0.1 and expected.max() > 0.9
    np.testing.assert_allclose(SileroDetector().probabilities(torch.tensor(frames)), expected, atol=1e-4)


def test_chunks_of_any_size_give_the_same_verdicts():
    frames, detector = framed(silence(1), speech(0, 2), silence(12), 0.01 * speech(2, 4)), SileroDetector()
    in_parts = [detector(part) for part in np.split(frames, [0, 1, 40, 41, 300, 480])]
    np.testing.assert_allclose(np.concatenate(in_parts), SileroDetector()(frames), atol=1e-4)
