"""Outputs for an unattended event: one that fails is reported and dropped, and the rest go on."""

import logging
from collections.abc import Callable, Iterable
from typing import TypeVar

from simulst.errors import SimulstError
from simulst.streaming.commit import Commit, Sink

Kind = TypeVar("Kind", bound=Sink)

log = logging.getLogger(__name__)


class ResilientSinks:
    def __init__(self, sinks: Iterable[Sink]) -> None:
        self._sinks = list(sinks)
        self.failed: list[Sink] = []

    @property
    def has_any(self) -> bool:
        return any(sink not in self.failed for sink in self._sinks)

    def write(self, commit: Commit) -> None:
        self.each(self._sinks, lambda sink: sink.write(commit))

    def each(self, sinks: Iterable[Kind], action: Callable[[Kind], None]) -> None:
        for sink in sinks:
            if sink not in self.failed:
                try:
                    action(sink)
                except SimulstError as error:
                    log.warning("%s Going on without it.", error)
                    self.failed.append(sink)
