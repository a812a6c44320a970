"""What passes between the process that owns the output folder and the workers."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Job:
    name: str
    path: Path
    suffixes: tuple[str, ...]
    track: int | None = None
    expected_s: float = 0.0


@dataclass(frozen=True)
class Outcome:
    job: Job
    texts: dict[str, str] = field(default_factory=dict)
    """By suffix."""
    fault: str | None = None
    audio_s: float = 0.0
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Round:
    """A worker's news after one pass."""

    outcomes: list[Outcome]
    heard_s: dict[str, float]
    """How far each unfinished job has come."""
    vacancies: int = 0
    model: str = ""


def take(waiting: deque[Job], count: int) -> list[Job]:
    return [waiting.popleft() for _ in range(min(count, len(waiting)))]
