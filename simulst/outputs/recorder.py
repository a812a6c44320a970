"""The audio of a live event, kept as the model hears it."""

import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

import soundfile

from simulst.errors import SimulstError, writing
from simulst.samples import SAMPLE_RATE, Samples

SUFFIXES = (".flac", ".wav")

log = logging.getLogger(__name__)


class Recorder:
    """Written by the capture thread. If the disk fills, the recording ends and the captions go on."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self.failed = False
        with writing(path):
            path.touch()
        try:
            self._file = soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16")
        except soundfile.SoundFileError:
            raise SimulstError(f"Cannot write {path}. Check that the disk has room.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, suppress(soundfile.SoundFileError):
            self._file.close()

    def write(self, samples: Samples) -> None:
        with self._lock:
            if self.failed or self._file.closed:
                return
            try:
                self._file.write(samples.clip(-1, 1))
            except (soundfile.SoundFileError, AssertionError):  # soundfile asserts that a write was whole
                self.failed = True
                log.warning("Cannot write any more of %s. Going on without it.", self._path)
