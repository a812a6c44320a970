"""From bytes to blocks of samples, for what soundfile reads and for raw PCM."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile
from numpy.typing import NDArray

from simulst.errors import SimulstError

_BLOCK_S = 0.25


@dataclass(frozen=True)
class Block:
    frames: NDArray[np.float32]  # [frames, channels]
    rate: int


@dataclass(frozen=True)
class Track:
    """Audio that is ready to be decoded."""

    blocks: Generator[Block, None, None]
    duration_s: float | None = None
    """What the header promises."""
    exact: bool = False
    """The duration is stated in the file, not estimated from its size."""
    label: str | None = None
    """Which track this is, if there was a choice."""


class DamagedAudio(Exception):
    """Decoding failed part of the way through."""


def open_soundfile(file: BinaryIO) -> Track | None:
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.LibsndfileError:
        return None
    if sound.format in ("MP3", "OGG"):
        # libsndfile stops at its own guess of an MP3's length, and at the first link of a chained Ogg.
        sound.close()
        return None

    def blocks() -> Generator[Block, None, None]:
        with sound:
            try:
                size = max(1, int(_BLOCK_S * sound.samplerate))
                while len(frames := sound.read(size, dtype="float32", always_2d=True)):
                    yield Block(frames, sound.samplerate)
            except soundfile.LibsndfileError as error:
                raise DamagedAudio(error.error_string) from None

    known = sound.frames < 2**62
    return Track(blocks(), sound.frames / sound.samplerate if known else None, exact=known)


def open_pcm(file: BinaryIO, rate: int) -> Track:
    """Signed 16-bit little-endian mono."""

    def blocks() -> Generator[Block, None, None]:
        data = b""
        while more := file.read(2 * int(_BLOCK_S * rate)):
            data += more
            whole = len(data) // 2
            yield Block(np.frombuffer(data, "<i2", whole)[:, None] / np.float32(32768), rate)
            data = data[2 * whole :]

    return Track(blocks())


def require_track(name: str, number: int, count: int) -> None:
    if not 1 <= number <= count:
        choices = f"from 1 to {count}" if count > 1 else "1, or leave it out"
        raise SimulstError(f"{name} has no audio track {number}. Choose --track {choices}.")


def silence(seconds: float, channels: int, rate: int) -> Iterator[Block]:
    total, size = round(seconds * rate), int(_BLOCK_S * rate)
    for start in range(0, total, size):
        yield Block(np.zeros((min(size, total - start), channels), np.float32), rate)
