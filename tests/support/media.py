"""Containers written with PyAV."""

from fractions import Fraction

import av
import numpy as np


def write_media(path, tracks, codec="aac", video_s=0, rate=16000, container=None, options=None):
    """Each track is (language, [(start in seconds, mono samples), ...])."""
    with av.open(path, "w", format=container, options=options) as output:
        streams = [output.add_stream(codec, rate=rate, layout="mono") for _ in tracks]
        for stream, (language, _) in zip(streams, tracks, strict=True):
            stream.metadata["language"] = language
        if video_s:
            video = output.add_stream("mpeg4", rate=5, width=32, height=32)
            for _ in range(5 * video_s):
                output.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            output.mux(video.encode())
        for stream, (_, parts) in zip(streams, tracks, strict=True):
            for start_s, samples in parts:
                for offset in range(0, len(samples), 1024):
                    frame = av.AudioFrame.from_ndarray(samples[None, offset : offset + 1024], "fltp", "mono")
                    frame.rate, frame.time_base, frame.pts = (
                        rate,
                        Fraction(1, rate),
                        round(start_s * rate) + offset,
                    )
                    output.mux(stream.encode(frame))
            output.mux(stream.encode())
    return path
