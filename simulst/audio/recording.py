"""A file or a pipe as a sequence of 16 kHz mono blocks."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import BinaryIO, Self

from simulst.audio.conversion import to_model_audio
from simulst.audio.decoders import (
    Block,
    DamagedAudio,
    Track,
    open_pcm,
    open_soundfile,
    require_track,
)
from simulst.errors import BrokenRecording, SimulstError, reading
from simulst.samples import Samples

STDIN = Path("-")
_SLACK_S = 0.5  # encoders pad and trim, so stated lengths are a little off


class Recording:
    """Opens at once, so that a bad file is refused before a model loads; decodes as it is iterated."""

    def __init__(self, path: Path, track: int | None = None, pcm_rate: int | None = None) -> None:
        self.name = "standard input" if path == STDIN else str(path)
        with ExitStack() as stack, reading(path):
            file = stack.enter_context(_open(path))
            self._track = self._open_track(file, track, pcm_rate)
            if self._track.exact and self._track.duration_s == 0:
                raise SimulstError(f"{self.name} holds no audio. Give a file with sound.")
            self._cleanup = stack.pop_all()
        self.duration_s, self.track_label = self._track.duration_s, self._track.label
        self._fault: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._track.blocks.close()
        self._cleanup.close()

    def __iter__(self) -> Iterator[Samples]:
        """All the audio that there is; then, if the file is empty or breaks off, an error."""
        yield from to_model_audio(self._blocks())
        if self._fault:
            raise BrokenRecording(f"{self.name} {self._fault}")

    def _blocks(self) -> Iterator[Block]:
        read_s, broken = 0.0, False
        try:
            for block in self._track.blocks:
                read_s += len(block.frames) / block.rate
                yield block
        except (DamagedAudio, OSError):
            broken = True
        promised_s = self.duration_s if self._track.exact else None
        if not read_s:
            self._fault = "holds no audio that can be decoded. Give a file with sound."
        elif read_s < promised_s - _SLACK_S if promised_s else broken:
            of = f" of {promised_s:.1f} s" if promised_s else ""
            self._fault = f"breaks off after {read_s:.1f} s{of}. Get a complete copy for the rest."

    def _open_track(self, file: BinaryIO, number: int | None, pcm_rate: int | None) -> Track:
        if pcm_rate is not None:
            return open_pcm(file, pcm_rate)
        if file.seekable():
            if not file.read(1):
                raise SimulstError(f"{self.name} is empty. Give a file with sound.")
            file.seek(0)
            if track := open_soundfile(file):
                require_track(self.name, 1 if number is None else number, 1)
                return track
            file.seek(0)
        from simulst.audio.containers import open_container

        return open_container(file, self.name, number)


def read_audio(path: str | PathLike[str], *, track: int | None = None) -> Iterator[Samples]:
    """Decode an audio or video file into blocks that `Stream.push` takes."""
    with Recording(Path(path), track) as recording:
        yield from recording


def _open(path: Path) -> BinaryIO:
    if path != STDIN:
        return path.open("rb")
    if sys.stdin.isatty():
        raise SimulstError("'-' reads audio from a pipe, but there is none. Pipe some in, or name a file.")
    return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
