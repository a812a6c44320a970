import numpy as np
import pytest

from simulst.streaming.gate import VoiceGate


class Announced:
    """Each frame's samples are its probability of speech."""

    frame = 512

    def __call__(self, frames):
        return frames[:, 0]


def passed(*stretches):
    """The frames at which the one passage, if any, starts and ends; stretches are (frames, probability)."""
    audio = np.concatenate([np.full(512 * frames, speech, np.float32) for frames, speech in stretches])
    gate = VoiceGate(Announced(), pause=512 * 30)
    passages = [passage for chunk in np.array_split(audio, 17) for passage in gate.push(chunk)]
    if not passages:
        return None
    assert [passage.closes for passage in passages] == [False] * (len(passages) - 1) + [True]
    start, samples = passages[0].start, np.concatenate([passage.samples for passage in passages])
    assert np.array_equal(samples, audio[start : start + len(samples)])
    return round(start / 512), (start + len(samples)) // 512


@pytest.mark.parametrize("noise", [(3, 1.0), (8, 0.65), (500, 0.3)])
def test_a_click_a_creak_or_steady_doubt_does_not_open_it(noise):
    assert passed((100, 0), noise, (100, 0)) is None


@pytest.mark.parametrize("speech", [(6, 0.95), (60, 0.5)])
def test_a_short_word_or_unclear_speech_passes_from_before_its_start(speech):
    assert passed((100, 0), speech, (100, 0)) == (84, 100 + speech[0] + 30)


def test_a_short_pause_or_a_soft_stretch_does_not_close_it():
    assert passed((10, 1), (29, 0), (90, 0.25), (10, 1), (100, 0)) == (0, 169)
