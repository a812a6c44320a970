"""One model that steps many files in each pass."""

import logging
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from time import monotonic

from simulst.api import Model
from simulst.audio.read_ahead import read_ahead
from simulst.audio.recording import Recording
from simulst.batch.jobs import Job, Outcome, Round, take
from simulst.errors import OutOfMemory, SimulstError
from simulst.models import download
from simulst.models.hardware import free_bytes
from simulst.outputs.formats import FORMATS
from simulst.samples import Samples
from simulst.settings import Settings
from simulst.streaming.commit import Commit
from simulst.streaming.request import Call, Hypothesis
from simulst.task import Task

_MOST_STREAMS = {"cpu": 16, "cuda": 128}  # more gain little
_SHARE_OF_FREE_MEMORY = 0.5
_LONGEST_TURN_S = 0.5

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, model: Model, task: Task, settings: Settings, streams: int | None = None) -> None:
        self._model, self._task, self._settings = model, task, model.card.family.complete(settings)
        model.open(task, settings)  # what the model cannot do is refused once, not for each file
        self._name = download.version_of(model.card)
        self.streams = streams or self._streams_that_fit()
        self._active: list[_Translation] = []

    def work_through(self, jobs: Sequence[Job]) -> Iterator[Round]:
        waiting, news = deque(jobs), self.advance([])
        while waiting or news.heard_s:
            news = self.advance(take(waiting, news.vacancies))
            yield news

    def advance(self, jobs: Sequence[Job]) -> Round:
        """Take on `jobs`, and run one pass."""
        self._active += [_Translation(job, self._model, self._task, self._settings) for job in jobs]
        for translation in self._active:
            translation.prepare()
        self._step([each for each in self._active if each.call][: self.streams])
        outcomes = [each.outcome for each in self._active if each.outcome]
        self._active = [each for each in self._active if not each.outcome]
        heard_s = {each.job.name: each.heard_s for each in self._active}
        return Round(outcomes, heard_s, max(0, self.streams - len(self._active)), self._name)

    def _step(self, waiting: Sequence["_Translation"]) -> None:
        if not (calls := [each.call for each in waiting if each.call]):
            return
        try:
            hypotheses = calls[0].decoder.decode([call.step for call in calls])
        except OutOfMemory as error:
            if len(waiting) == 1:
                waiting[0].fail(str(error))
            else:  # a step changes nothing until it is answered, so the next pass tries again
                self.streams = len(waiting) // 2
                log.warning("Out of memory: going on with %d files at a time.", self.streams)
            return
        for translation, hypothesis in zip(waiting, hypotheses, strict=True):
            translation.resume(hypothesis)

    def _streams_that_fit(self) -> int:
        device = self._model.adapter.network.device
        fitting = (
            _SHARE_OF_FREE_MEMORY * free_bytes(device) / self._model.adapter.stream_bytes(self._settings)
        )
        return max(1, min(int(fitting), _MOST_STREAMS.get(device.type, _MOST_STREAMS["cpu"])))


class _Translation:
    """One file on its way, halted at its next model call."""

    def __init__(self, job: Job, model: Model, task: Task, settings: Settings) -> None:
        self.job, self._stream = job, model.open(task, settings)
        self.call: Call | None = None
        self.outcome: Outcome | None = None
        self._notes: list[str] = []
        self._work = self._translate(task.target.code)

    @property
    def heard_s(self) -> float:
        return self._stream.audio_time

    def prepare(self) -> None:
        if not self.call and not self.outcome:
            self.resume(None)

    def resume(self, hypothesis: Hypothesis | None) -> None:
        """Go on to the next call. A long silence takes several turns, so as not to hold up others."""
        deadline_s = monotonic() + _LONGEST_TURN_S
        try:
            with _warnings_into(self._notes):
                self.call = self._work.send(hypothesis)  # type: ignore[arg-type]
                while not self.call and monotonic() < deadline_s:
                    self.call = next(self._work)
        except StopIteration as finished:
            self.call = None
            self.outcome = Outcome(self.job, finished.value, None, self.heard_s, tuple(self._notes))
        except SimulstError as error:
            self.fail(str(error))
        except Exception as error:  # whatever one file sets off in a decoder library must not stop the rest
            self.fail(f"{type(error).__name__}: {error}. Convert the file to WAV or FLAC.")

    def fail(self, cause: str) -> None:
        self._work.close()
        self.call, self.outcome = None, Outcome(self.job, fault=cause, audio_s=self.heard_s)

    def _translate(self, language: str) -> Generator[Call | None, Hypothesis, dict[str, str]]:
        formats = {suffix: FORMATS[suffix](language) for suffix in self.job.suffixes}
        parts = {suffix: [each.header] for suffix, each in formats.items()}

        def write(commits: list[Commit]) -> None:
            for suffix, each in formats.items():
                parts[suffix] += map(each.add, commits)

        recording = Recording(self.job.path, self.job.track)
        if recording.track_label:
            self._notes.append(f"Used {recording.track_label}.")
        with closing(read_ahead(_closing_blocks(recording))) as blocks:
            for block in blocks:
                write((yield from self._stream.pushing(block)))
                yield None
        write((yield from self._stream.finishing()))
        return {suffix: "".join(parts[suffix]) + each.finish() for suffix, each in formats.items()}


def _closing_blocks(recording: Recording) -> Iterator[Samples]:
    """The thread that reads a recording is the one that closes it."""
    with recording:
        yield from recording


@contextmanager
def _warnings_into(notes: list[str]) -> Iterator[None]:
    """What the policy says about a stream belongs with its file."""

    def keep(record: logging.LogRecord) -> bool:
        notes.append(record.getMessage())
        return False

    logger = logging.getLogger("simulst.streaming.attention.policy")
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)
