"""The event log: one JSON object for each commit."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from simulst.errors import SimulstError, read_text, require_known_format
from simulst.streaming.commit import Commit

FORMAT = 1


@dataclass(frozen=True)
class Event:
    """As much of a commit as scoring needs, which is all that another tool's log has to hold."""

    text: str
    audio_time: float
    compute_delay: float | None = None


def event_line(commit: Commit) -> str:
    times = {
        name: round(getattr(commit, name), 3) for name in ("start", "end", "audio_time", "compute_delay")
    }
    record = {"text": commit.text, **times, "language": commit.language, "format": FORMAT}
    return json.dumps(record, ensure_ascii=False) + "\n"


def read_events(path: Path) -> list[Event]:
    lines = enumerate(read_text(path).split("\n"), 1)
    return [_parse(line, f"{path}, line {number}") for number, line in lines if line.strip()]


def _parse(line: str, place: str) -> Event:
    try:
        record = json.loads(line)
        require_known_format(place, record.get("format", FORMAT), FORMAT)
        delay = record.get("compute_delay")
        event = Event(record["text"], float(record["audio_time"]), None if delay is None else float(delay))
        if isinstance(event.text, str) and math.isfinite(event.audio_time + (event.compute_delay or 0)):
            return event
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise SimulstError(f'{place}: not an event. Write each as {{"text": " word", "audio_time": 1.0}}.')
