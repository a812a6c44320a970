"""The line under the text: progress through a file, or the level and lag of a microphone."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from simulst.streaming.live import Reading
from simulst.streaming.stream import ChunkedStream

_BAR_CELLS = 20
_METER_FLOOR_DB = -60
_LATE_S = 2.0


@dataclass
class Progress:
    stream: ChunkedStream
    duration_s: float | None
    began_s: float = field(default_factory=monotonic)

    def __rich_console__(self, _console: Console, options: ConsoleOptions) -> RenderResult:
        done_s = self.stream.audio_time
        total = f" / {_clock_face(self.duration_s)}" if self.duration_s else ""
        words = (
            f"{_clock_face(done_s)}{total}  {done_s / max(monotonic() - self.began_s, 1e-3):.1f}x real time"
        )
        yield _line(done_s / self.duration_s if self.duration_s else None, "cyan", words, "cyan", options)


@dataclass
class Meter:
    read: Callable[[], Reading]

    def __rich_console__(self, _console: Console, options: ConsoleOptions) -> RenderResult:
        reading = self.read()
        decibels = 20 * math.log10(max(reading.peak, 1e-6))
        level = f"{decibels:3.0f} dB" if reading.peak > 1e-5 else "silent"
        words = f"{level}  lag {reading.lag_s:.1f} s  {_clock_face(reading.audio_s)}"
        bar_colour = "red" if reading.peak > 0.98 else "green"
        colour = "yellow" if reading.lag_s > _LATE_S else "cyan"
        yield _line(1 - decibels / _METER_FLOOR_DB, bar_colour, words, colour, options)


def _line(share: float | None, bar_colour: str, words: str, colour: str, options: ConsoleOptions) -> Text:
    """One row at any width: the bar gives way first."""
    line = Text(no_wrap=True, overflow="crop")
    cells = min(_BAR_CELLS, options.max_width - len(words) - 2)
    if share is not None and cells > 2:
        full, empty = "#-" if options.ascii_only else "━─"
        filled = round(cells * min(max(share, 0), 1))
        line.append(full * filled, bar_colour).append(empty * (cells - filled) + " ", "bright_black")
    return line.append(words, colour)


def _clock_face(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}" if minutes >= 60 else f"{minutes}:{second:02}"
