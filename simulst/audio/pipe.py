"""Live audio from standard input: a container if it begins like one, and otherwise raw PCM."""

import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from simulst.audio.recording import STDIN, Recording, open_input
from simulst.samples import SAMPLE_RATE, Samples

_SIGNATURE = re.compile(
    rb"RIFF|RF64|FORM|fLaC|OggS|\x1a\x45\xdf\xa3|ID3[\x02-\x04]|FLV\x01|....ftyp|G@[\x00\x11]\x10", re.S
)
_SIGNATURE_BYTES = 8


def read_pipe(pcm_rate: int | None) -> Iterator[Samples]:
    """Refuses a terminal at once, but waits for the first bytes only once it is iterated."""
    return _blocks(open_input(STDIN), pcm_rate)


def _blocks(pipe: BinaryIO, pcm_rate: int | None) -> Iterator[Samples]:
    head = b""
    while len(head) < _SIGNATURE_BYTES and (more := pipe.read(_SIGNATURE_BYTES - len(head))):
        head += more
    rate = None if _SIGNATURE.match(head) else pcm_rate or SAMPLE_RATE
    file: Any = _Rejoined(head, pipe)
    yield from Recording(STDIN, pcm_rate=rate, file=file)


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        return self._head.read(size) or self._rest.read(size)
