"""Decode audio on another thread while the model works."""

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from queue import Empty, Queue
from typing import TypeVar

Item = TypeVar("Item")

_DEPTH = 256


def read_ahead(
    items: Iterable[Item], stopped: Callable[[], bool] = lambda: False, drains: bool = False
) -> Generator[Item, None, None]:
    """`items` and their error, if any. It ends once `stopped`, even if a silent pipe blocks for ever.

    If it `drains`, what has been read by then comes first: a pipe cannot be read again.
    """
    queue: Queue[list[Item] | Exception] = Queue(maxsize=_DEPTH)
    abandoned = threading.Event()

    def read() -> None:
        try:
            for item in items:
                queue.put([item])
                if abandoned.is_set():
                    return
            queue.put([])
        except Exception as error:
            queue.put(error)

    threading.Thread(target=read, daemon=True).start()
    try:
        while drains or not stopped():
            if stopped():
                abandoned.set()
            try:
                received = queue.get(timeout=0.1)
            except Empty:
                if abandoned.is_set():
                    return
                continue
            if isinstance(received, Exception):
                raise received
            if not received:
                return
            yield from received
    finally:
        abandoned.set()
        with suppress(Empty):
            for _ in range(2):  # room for the reader's last words
                queue.get_nowait()
