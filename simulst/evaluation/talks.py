"""A test set: long recordings, each with its timed references."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from simulst.errors import SimulstError

_OVERHANG_S = 1.0


@dataclass(frozen=True)
class Segment:
    audio: Path
    offset_s: float
    duration_s: float
    source: str
    target: str
    place: str = ""
    """The file and line that it came from, for messages."""

    def require_within(self, length_s: float) -> None:
        if self.offset_s + self.duration_s > length_s + _OVERHANG_S:
            raise SimulstError(
                f"{self.place}: the segment ends after {self.audio.name} does, at {length_s:.1f} s. "
                "Give offset and duration in seconds."
            )


@dataclass(frozen=True)
class Talk:
    name: str
    """Unique within its test set: the recording's stem, or more of its path where stems collide."""
    audio: Path
    segments: tuple[Segment, ...]


def parse_seconds(value: object, column: str, place: str) -> float:
    text = str(value).strip()
    if re.fullmatch(r"\d*,\d+", text):  # a decimal comma
        text = text.replace(",", ".")
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf or (column == "duration" and not seconds):
        raise SimulstError(f"{place}: {column} cannot be {str(value)!r}. Give seconds, such as 12.5.")
    return seconds


def group_into_talks(segments: Iterable[Segment]) -> list[Talk]:
    by_audio: dict[Path, list[Segment]] = {}
    for segment in segments:
        by_audio.setdefault(segment.audio, []).append(segment)
    for depth in range(1, max((len(audio.parts) for audio in by_audio), default=0) + 2):
        if len(names := {_name(audio, depth): audio for audio in by_audio}) == len(by_audio):
            break
    else:  # 2024/05-talk.wav and 2024-05/talk.wav
        names = {f"{number}-{audio.stem}": audio for number, audio in enumerate(by_audio, 1)}
    return [
        Talk(name, audio, tuple(sorted(by_audio[audio], key=lambda segment: segment.offset_s)))
        for name, audio in names.items()
    ]


def _name(audio: Path, depth: int) -> str:
    return audio.stem if depth == 1 else "-".join(audio.parts[1 - depth :])
