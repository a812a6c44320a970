"""Writing files so that a crash or a second run loses nothing."""

import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from simulst.errors import SimulstError, writing


def move_aside(path: Path) -> Path | None:
    """Give a file that holds something the first free name of `talk.1.srt`, `talk.2.srt`, ..."""
    if not path.is_file() or not path.stat().st_size:
        return None
    names = (path.with_suffix(f".{number}{path.suffix}") for number in count(1))
    with writing(path):
        return path.rename(next(name for name in names if not name.exists()))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` only once it is whole and on disk."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    with writing(path):
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_whole(path: Path, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


@contextmanager
def alone_in(folder: Path, lock: Path) -> Iterator[None]:
    """Keep other runs out of `folder`. The system releases the lock however this process ends."""
    from filelock import FileLock, Timeout

    with ExitStack() as stack:
        with writing(folder):
            try:
                stack.enter_context(FileLock(lock, blocking=False))
            except Timeout:
                raise SimulstError(
                    f"Another run is writing to {folder}. Wait for it, or choose another folder."
                ) from None
        yield
