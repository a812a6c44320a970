"""Ctrl-C, SIGTERM and SIGHUP: stop reading at once, but never in the middle of a step or a write."""

import signal
from collections.abc import Callable
from typing import Any, Self

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Interrupted(BaseException):
    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


def raise_on_signals() -> None:
    def interrupt(number: int, _frame: object) -> None:
        raise Interrupted(number)

    _handle_all(interrupt)


def _handle_all(handler: Callable[[int, object], None]) -> dict[int, Any]:
    """Returns the earlier handlers. Under `nohup`, a hang-up stays ignored."""
    heeded = [n for n in _SIGNALS if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    return {number: signal.signal(number, handler) for number in heeded}


class GracefulStop:
    """Inside it, the first signal is only noted. A second is raised at once."""

    def __init__(self) -> None:
        self._received: int | None = None

    def requested(self) -> bool:
        return self._received is not None

    def __enter__(self) -> Self:
        self._previous = _handle_all(self._handle)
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
