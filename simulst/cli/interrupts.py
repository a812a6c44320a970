"""Ctrl-C and SIGTERM: stop reading at once, but never in the middle of a step or a write."""

import signal
from typing import Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def raise_on_signals() -> None:
    def interrupt(number: int, _frame: object) -> None:
        raise Interrupted(number)

    for number in _SIGNALS:
        signal.signal(number, interrupt)


class GracefulStop:
    """Inside it, the first signal is only noted. A second is raised at once."""

    def __init__(self) -> None:
        self._received: int | None = None

    def requested(self) -> bool:
        return self._received is not None

    def __enter__(self) -> Self:
        self._previous = {number: signal.signal(number, self._handle) for number in _SIGNALS}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def raise_if_requested(self) -> None:
        if self._received is not None:
            raise Interrupted(self._received)

    def _handle(self, number: int, _frame: object) -> None:
        if self._received is not None:
            raise Interrupted(number)
        self._received = number
