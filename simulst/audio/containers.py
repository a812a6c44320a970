"""Audio in any other container, through PyAV, which is slow to import."""

from collections.abc import Generator, Iterator
from typing import BinaryIO

import av
import numpy as np

from simulst.audio.decoders import Block, DamagedAudio, Track, require_track, silence
from simulst.errors import SimulstError

_JITTER_S = 0.08  # timestamps that are off by less are rounding, not a hole
_LONGEST_HOLE_S = 3600  # a longer jump is a broadcast clock being reset


def open_container(file: BinaryIO, name: str, number: int | None) -> Track:
    try:
        # With no protocol allowed, a playlist cannot make FFmpeg open other files or hosts.
        container = av.open(file, "r", options={"protocol_whitelist": "none"})
    except (av.FFmpegError, OSError, ValueError):
        raise SimulstError(
            f"{name} is not audio or video that can be read. Convert it to WAV or FLAC."
        ) from None
    streams = container.streams.audio
    if not streams:
        raise SimulstError(f"{name} has no audio track. Give a file with sound.")
    if number is None:
        defaults = [
            n for n, stream in enumerate(streams, 1) if stream.disposition & av.stream.Disposition.default
        ]
        number = defaults[0] if defaults else 1
    require_track(name, number, len(streams))
    stream = streams[number - 1]
    if stream.codec_context is None:
        raise SimulstError(f"{name} uses an audio codec that cannot be decoded. Convert it to WAV or FLAC.")
    tags = ", ".join(filter(None, (stream.metadata.get("language"), stream.metadata.get("title"))))
    label = f"audio track {number} of {len(streams)}" + (f" ({tags})" if tags else "")
    label = label.encode(errors="replace").decode()  # PyAV keeps bytes that are not UTF-8 as surrogates
    duration_s = container.duration / av.time_base if container.duration else None
    return Track(
        _decode(container, stream),
        duration_s,
        _states_length(container, stream),
        label if len(streams) > 1 else None,
    )


def _states_length(container: av.container.InputContainer, stream: av.AudioStream) -> bool:
    if container.format.name == "mp3":
        return bool(stream.start_time)  # set from the header frame that also counts the frames
    return len(container.streams) == 1 and container.format.name.startswith(("mov", "matroska"))


def _decode(container: av.container.InputContainer, stream: av.AudioStream) -> Generator[Block, None, None]:
    """Blocks on the container's clock: a late start or a hole becomes silence."""
    clock_s = (container.start_time or 0) / av.time_base
    converter, form = None, None
    with container:
        for frame in _frames(container, stream):
            if frame.time is not None:
                if _JITTER_S < (hole_s := frame.time - clock_s) < _LONGEST_HOLE_S:
                    yield from silence(hole_s, frame.layout.nb_channels, frame.rate)
                if abs(hole_s) > _JITTER_S:
                    clock_s = frame.time
            clock_s += frame.samples / frame.rate
            if converter is None or form != (frame.format.name, frame.layout.name, frame.rate):
                converter, form = av.AudioResampler("flt"), (frame.format.name, frame.layout.name, frame.rate)
            for converted in converter.resample(frame):
                samples = np.asarray(converted.to_ndarray(), np.float32)
                yield Block(samples.reshape(converted.samples, -1), frame.rate)


def _frames(container: av.container.InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """Players skip a packet that does not decode, and so do we: its time becomes a hole."""
    try:
        for packet in container.demux(stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                continue
    except av.FFmpegError as error:
        raise DamagedAudio(error.strerror) from None
