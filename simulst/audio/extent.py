"""Whether a container is whole, from what it states of itself."""

import re
from fractions import Fraction
from typing import BinaryIO

import av

from simulst.audio.decoders import LONGEST_STATED_S

_LONGEST_OGG_PAGE, _OGG_HEADER = 65307, 27
_ASF_FILE_PROPERTIES, _LONGEST_ASF_HEADER = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365"), 1 << 20
_TS_PACKETS = (188, 192, 204)


def stated_end_s(container: av.container.InputContainer, stream: av.AudioStream) -> float | None:
    """Where the container's clock should end. None if FFmpeg only estimates that, or found it by looking."""
    kind = container.format.name.partition(",")[0]
    end: float | Fraction | None = None
    # An MP3 has a start time only if it has the header frame that also counts the frames.
    if kind in ("mov", "flac") or (kind == "mp3" and stream.start_time):
        end = stream.duration and (stream.duration + (stream.start_time or 0)) * (stream.time_base or 0)
    elif kind in ("matroska", "flv") and container.duration and not _is_estimated(container):
        end = container.duration / av.time_base  # counted from zero, whenever the first packet is
    elif kind in ("avi", "caf"):  # FFmpeg shortens its duration to fit the file, but not this count
        end = stream.frames * (stream.time_base or 0)
    return float(end) if end and end < LONGEST_STATED_S else None


def _is_estimated(container: av.container.InputContainer) -> bool:
    """Matroska and FLV state no duration for a stream. If each has one, that is from the bit rate."""
    return all(each.duration for each in container.streams)


def ends_abruptly(file: BinaryIO, kind: str) -> bool:
    """Whether a file for which FFmpeg gives no stated length stops within a page or packet."""
    if not file.seekable() or kind not in ("ogg", "mpegts", "asf"):
        return False
    size = file.seek(0, 2)
    if kind == "asf":  # FFmpeg hides the stated length of a file that is smaller than stated
        file.seek(0)
        properties = file.read(_LONGEST_ASF_HEADER).partition(_ASF_FILE_PROPERTIES)[2]
        return int.from_bytes(properties[24:32], "little") > size
    file.seek(max(0, size - _LONGEST_OGG_PAGE))
    tail = file.read()
    if kind == "mpegts":
        return all(size % packet for packet in _TS_PACKETS) or not any(tail[-_TS_PACKETS[0] :])
    for start in (match.start() for match in re.finditer(b"OggS\0", tail[:-_OGG_HEADER])):
        table = start + _OGG_HEADER
        body = table + tail[table - 1]
        if body + sum(tail[table:body]) == len(tail):
            return False
    return True
