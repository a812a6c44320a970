"""What `batch` has written into a folder: one JSON line for each output, added before the file appears.

So a file is ours, and unedited, exactly if the journal has its digest, wherever a run was killed.
"""

import json
import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from simulst.errors import reading, require_known_format, writing

FORMAT = 2


@dataclass(frozen=True)
class Entry:
    output: str
    """Its path within the output folder."""
    sha256: str
    source: str
    stem: str
    source_version: str
    model: str
    request: str
    """A digest of the task and the settings."""
    root: str | None = None
    """The input folder, from the output folder. Format 1 lacks it."""


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self.stems: dict[str, str] = {}
        """By source."""
        with reading(path), suppress(FileNotFoundError):
            for line in path.read_bytes().splitlines():
                with suppress(
                    ValueError, KeyError, TypeError, AttributeError
                ):  # a line that a kill cut short
                    record = json.loads(line)
                    require_known_format(path, record.pop("format"), FORMAT)
                    self._remember(Entry(**record))

    def entries(self, output: str) -> list[Entry]:
        """Oldest first."""
        return self._entries.get(output, [])

    def add(self, entry: Entry) -> None:
        with writing(self._path), self._path.open("ab") as file:
            # The line break comes first, to end whatever a kill left unfinished.
            file.write(b"\n" + json.dumps({"format": FORMAT, **asdict(entry)}).encode())
            file.flush()
            os.fsync(file.fileno())
        self._remember(entry)

    def _remember(self, entry: Entry) -> None:
        self._entries[entry.output].append(entry)
        self.stems[entry.source] = entry.stem
