"""The one exception that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class SimulstError(Exception):
    """A fault that the user can mend. The message is one line: the cause, then the remedy."""


class OutOfMemory(SimulstError):
    """Less work at once may still succeed."""


class DeviceError(SimulstError):
    """The GPU or its driver failed."""


class BrokenRecording(SimulstError):
    """A recording ended early. All of it that could be read has been delivered."""


class DamagedFile(SimulstError):
    """A file of a checkpoint cannot be parsed."""


class NoSound(SimulstError):
    """A file is in order, but there is nothing to hear in it."""


class OutputClosed(SimulstError):
    """The reader of standard output has gone."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read one of the user's files into a message that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise SimulstError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise SimulstError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message that names it."""
    try:
        yield
    except OSError as error:
        raise SimulstError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def require_known_format(place: object, found: int, newest: int) -> None:
    if found > newest:
        raise SimulstError(f"{place}: format {found} is newer than this simulst. Upgrade it.")


def read_text(path: Path, limit_mb: float = 1000) -> str:
    limit = round(limit_mb * 1e6)
    with reading(path), path.open(encoding="utf-8-sig") as file:
        if path.stat().st_size > limit or len(text := file.read(limit + 1)) > limit:
            raise SimulstError(
                f"{path} is over the limit of {limit_mb:g} MB. Check that it is the right file."
            )
        return text
