"""The log-mel frames of a manifest's segments, computed once and then read from disk."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from simulst.audio.recording import read_audio
from simulst.errors import SimulstError, reading
from simulst.evaluation.talks import Talk
from simulst.files import replacing
from simulst.models.log_mel import HOP
from simulst.models.mocha.features import SILENCE, LogMel, Mels
from simulst.samples import to_samples


def to_mel_frames(seconds: float) -> int:
    return to_samples(seconds) // HOP


class Corpus:
    def __init__(
        self, talks: Sequence[Talk], bands: int, cache: Path, progress: Callable[[float], None]
    ) -> None:
        self.segments = [segment for talk in talks for segment in talk.segments]
        self.lengths = np.array([max(1, to_mel_frames(segment.duration_s)) for segment in self.segments])
        self._spans = list(pairwise(np.cumsum([0, *self.lengths])))
        path = cache / f"{_fingerprint(talks, bands)}.float16"
        if not path.exists():
            with replacing(path) as draft, draft.open("wb") as file:
                for talk in talks:
                    file.writelines(mels.tobytes() for mels in _segment_mels(talk, bands))
                    progress(sum(segment.duration_s for segment in talk.segments))
        self._frames = np.memmap(path, np.float16, "r").reshape(-1, bands)

    def mels(self, index: int) -> Mels:
        return np.asarray(self._frames[slice(*self._spans[index])], np.float32)


def _segment_mels(talk: Talk, bands: int) -> Iterator[np.ndarray]:
    extractor = LogMel(bands)
    try:
        whole = np.concatenate([extractor.push(block).astype(np.float16) for block in read_audio(talk.audio)])
    except SimulstError as error:
        raise SimulstError(f"{talk.segments[0].place}: {error}") from None
    for segment in talk.segments:
        segment.require_within(len(whole) / to_mel_frames(1))
        length = max(1, to_mel_frames(segment.duration_s))
        mels = whole[to_mel_frames(segment.offset_s) :][:length]
        yield np.pad(mels, ((0, length - len(mels)), (0, 0)), constant_values=SILENCE)


def _fingerprint(talks: Sequence[Talk], bands: int) -> str:
    digest = hashlib.sha256(str(bands).encode())
    for talk in talks:
        with reading(talk.audio):
            status = talk.audio.stat()
        times = [(segment.offset_s, segment.duration_s) for segment in talk.segments]
        digest.update(repr((talk.audio.name, status.st_size, status.st_mtime_ns, times)).encode())
    return digest.hexdigest()[:16]
