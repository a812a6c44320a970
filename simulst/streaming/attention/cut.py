"""Where to cut the audio when text is forgotten.

Audio that is kept without its text is translated again, and audio that is dropped before its text
is committed is lost. So the cut must fall between the two sides, whatever their word order, and a
token whose attention strays must not move it.
"""

import numpy as np

from simulst.samples import Samples, to_samples
from simulst.streaming.attention.alignment import Positions

_MIN_KEPT_TOKENS = 3
_TOKENS_PER_STRAY = 5
_QUIET = 0.05
_NEAR = to_samples(1.0)
_PAUSE, _HOP = to_samples(0.2), to_samples(0.01)


def earliest_cut(kept: Positions) -> int:
    """The paper's rule: before the earliest position of any token that stays."""
    return int(kept.min())


def gap_between(dropped: Positions, kept: Positions, mid_sentence: bool = False) -> tuple[int, int] | None:
    """The samples that separate the two sides, or None if they overlap or are too few to tell.

    A kept token far back in a finished sentence has strayed. Close to the cut, or within one
    sentence, it may be a word that the translation puts late, and its audio is still needed.
    """
    dropped, kept = np.sort(dropped) if len(dropped) else np.zeros(1, np.int64), np.sort(kept)
    # A cut just after dropped[i] leaves this many tokens of each side on the wrong one.
    dropped_after = len(dropped) - np.searchsorted(dropped, dropped, side="right")
    kept_before = np.searchsorted(kept, dropped, side="right")
    best = int((dropped_after + kept_before).argmin())
    strays, needed = kept[: kept_before[best]], kept[kept_before[best] :]
    if len(needed) < _MIN_KEPT_TOKENS:
        return None
    tolerated = 0 if mid_sentence else 1 + min(len(dropped), len(kept)) // _TOKENS_PER_STRAY
    if dropped_after[best] + len(strays) > tolerated or (len(strays) and dropped[best] - strays[-1] < _NEAR):
        return None
    return int(dropped[best]), int(needed[0])


def quietest(audio: Samples, start: int, end: int, pause: int = _PAUSE) -> int:
    """The middle of the quietest stretch that is centred between two samples."""
    centres = np.arange(start, max(start, min(end, len(audio))) + 1, _HOP)
    energy = np.concatenate([[0], np.cumsum(np.square(audio, dtype=np.float64))])
    low, high = (
        np.clip(centres - pause // 2, 0, len(audio) - 1),
        np.clip(centres + pause // 2, 1, len(audio)),
    )
    return int(centres[((energy[high] - energy[low]) / (high - low)).argmin()])


def sound_after(audio: Samples, start: int) -> int:
    """How many samples after `start` are about as loud as the speech in `audio`."""
    levels = audio[: len(audio) // _PAUSE * _PAUSE].reshape(-1, _PAUSE).std(axis=1)
    return _PAUSE * int(np.count_nonzero(levels[start // _PAUSE :] > _QUIET * levels.max(initial=0)))
