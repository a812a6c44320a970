"""Stream the talks of a test set through a model, timing each step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import TYPE_CHECKING, Literal

import numpy as np

from simulst.audio.recording import Recording, read_audio
from simulst.errors import SimulstError
from simulst.evaluation.talks import Talk
from simulst.outputs.events import Event
from simulst.samples import Samples, to_samples, to_seconds
from simulst.settings import Settings
from simulst.streaming.commit import Commit, Word
from simulst.streaming.stream import ChunkedStream
from simulst.task import Task

if TYPE_CHECKING:
    from simulst.api import Model

Stepping = Literal["file", "live", "segments"]
"""A step for each chunk, the same as far as this machine keeps up, or one for each reference segment."""

_LIVE_BLOCK = to_samples(0.02)


@dataclass
class Run:
    """What a model made of one talk."""

    commits: list[Commit] = field(default_factory=list)
    step_times_s: list[float] = field(default_factory=list)
    audio_s: float = 0.0
    compute_s: float = 0.0

    @property
    def real_time_factor(self) -> float:
        return self.compute_s / self.audio_s

    @property
    def events(self) -> list[Event]:
        return [Event(commit.text, commit.audio_time, commit.compute_delay) for commit in self.commits]


def check_recordings(talks: Sequence[Talk]) -> None:
    """Find a missing, broken or too short recording before a model loads."""
    for talk in talks:
        try:
            with Recording(talk.audio, on_damage=lambda _: None) as recording:
                length_s = to_seconds(sum(map(len, recording)))
        except SimulstError as error:
            raise SimulstError(f"{talk.segments[0].place}: {error}") from None
        for segment in talk.segments:
            segment.require_within(length_s)


def stream_talk(
    model: "Model",
    task: Task,
    settings: Settings,
    talk: Talk,
    progress: Callable[[float], None] = lambda _: None,
    is_live: bool = False,
) -> Run:
    """The whole recording, unsegmented. Live, a step takes all the audio that came during the one before."""
    if is_live:
        model.warm_up([task], settings)
    return timed(model.open([task], settings), settings, read_audio(talk.audio), progress, is_live)


def translate_segments(
    model: "Model",
    task: Task,
    settings: Settings,
    talk: Talk,
    progress: Callable[[float], None] = lambda _: None,
) -> Run:
    """The offline reference: each segment is heard whole, and then translated."""
    settings = replace(settings, rule="offline", voice_gate=False)
    audio = np.concatenate(list(read_audio(talk.audio)))
    run = Run(audio_s=to_seconds(len(audio)))
    for segment in talk.segments:
        clip = audio[to_samples(segment.offset_s) :][: to_samples(segment.duration_s)]
        part = timed(model.open([task], settings), settings, [clip], progress)
        run.compute_s += part.compute_s
        run.step_times_s += part.step_times_s
        for index, commit in enumerate(part.commits):
            run.commits.append(_shifted(commit, segment.offset_s, spaced=index == 0 and bool(run.commits)))
    return run


def timed(
    stream: ChunkedStream,
    settings: Settings,
    blocks: Iterable[Samples],
    progress: Callable[[float], None] = lambda _: None,
    is_live: bool = False,
) -> Run:
    """Feed `stream` to its end, a step at a time."""
    run, busy_until_s = Run(), 0.0
    for piece in _pieces_then_none(blocks, _LIVE_BLOCK if is_live else to_samples(settings.chunk_s)):
        if piece is not None:
            stream.buffer(piece)
            if is_live and stream.audio_time < busy_until_s:
                continue
        began_s = perf_counter()
        update = stream.run(stream.end() if piece is None else stream.advance(catch_up=is_live))
        elapsed_s = perf_counter() - began_s
        run.commits += update.commits
        run.compute_s, busy_until_s = run.compute_s + elapsed_s, stream.audio_time + elapsed_s
        if update.model_time_s is not None:
            run.step_times_s.append(update.model_time_s)
        progress(stream.audio_time - run.audio_s)
        run.audio_s = stream.audio_time
    return run


def _pieces_then_none(blocks: Iterable[Samples], size: int) -> Iterator[Samples | None]:
    """`size` is at most a chunk, so that no piece holds two steps."""
    for block in blocks:
        yield from (block[start : start + size] for start in range(0, len(block), size))
    yield None


def _shifted(commit: Commit, offset_s: float, spaced: bool) -> Commit:
    words = [Word(word.text, word.start + offset_s, word.end + offset_s) for word in commit.words]
    words[0] = replace(words[0], text=" " * spaced + words[0].text)
    return replace(commit, words=tuple(words), audio_time=commit.audio_time + offset_s)
