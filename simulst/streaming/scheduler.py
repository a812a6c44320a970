"""The only code that answers model calls: it batches those that wait for the same runner."""

import logging
import sys
from collections.abc import Generator, Sequence
from time import monotonic
from typing import Any, Generic, Protocol, TypeVar

from simulst.errors import OutOfMemory, SimulstError

_LONGEST_TURN_S = 0.5

log = logging.getLogger(__name__)


class Runner(Protocol):
    """One loaded model."""

    @property
    def max_batch_size(self) -> int: ...

    def decode(self, requests: Sequence[Any]) -> Sequence[Any]:
        """Answer requests of different streams, each as if it were alone. A failed call may be repeated."""


class Request(Protocol):
    @property
    def runner(self) -> Runner: ...


Result = TypeVar("Result")
Work = Generator[Request | None, Any, Result]
"""A computation that yields its model calls and is sent their answers. None offers others a turn."""


class Ticket(Generic[Result]):
    """Work that is halted at its next model call."""

    result: Result

    def __init__(self, work: Work[Result]) -> None:
        self.work = work
        self.request: Request | None = None
        self.is_done = False
        self.error: SimulstError | None = None

    def resume(self, answer: Any = None) -> None:
        """Go on to the next call. A long silence takes several turns, so as not to hold up others."""
        deadline_s, self.request = monotonic() + _LONGEST_TURN_S, None
        try:
            self.request = self.work.send(answer)
            while self.request is None and monotonic() < deadline_s:
                self.request = next(self.work)
        except StopIteration as finished:
            self.result, self.is_done = finished.value, True
        except SimulstError as error:
            self.error = error


class Scheduler:
    def __init__(self, max_batch_size: int = sys.maxsize) -> None:
        self.max_batch_size = max_batch_size
        """Halved whenever a batch runs out of memory."""
        self._tickets: list[Ticket[Any]] = []

    def submit(self, work: Work[Result]) -> Ticket[Result]:
        self._tickets.append(ticket := Ticket(work))
        return ticket

    def step(self) -> None:
        """Answer one call of each ticket, and let go of those that are done or have failed."""
        waiting: dict[Runner, list[Ticket[Any]]] = {}
        for ticket in self._tickets:
            if ticket.request is None and not ticket.is_done:
                ticket.resume()
            if ticket.request is not None:
                waiting.setdefault(ticket.request.runner, []).append(ticket)
        for runner, tickets in waiting.items():
            while batch := tickets[: min(self.max_batch_size, runner.max_batch_size)]:
                if self._answer(runner, batch):
                    del tickets[: len(batch)]
        self._tickets = [ticket for ticket in self._tickets if not (ticket.is_done or ticket.error)]

    def complete(self, ticket: Ticket[Result]) -> Result:
        """Step until `ticket` is done. If its model call fails, completing it again repeats that call."""
        ticket.error = None
        if ticket not in self._tickets:
            self._tickets.append(ticket)
        while ticket in self._tickets:
            self.step()
        if ticket.error:
            raise ticket.error
        return ticket.result

    def _answer(self, runner: Runner, batch: Sequence[Ticket[Any]]) -> bool:
        """False if the batch has to be smaller."""
        try:
            answers = runner.decode([ticket.request for ticket in batch])
        except OutOfMemory as error:
            if len(batch) > 1:
                self.max_batch_size = len(batch) // 2
                log.warning("Out of memory: going on with %d streams at a time.", self.max_batch_size)
                return False
            batch[0].error = error
        else:
            for ticket, answer in zip(batch, answers, strict=True):
                ticket.resume(answer)
        return True
