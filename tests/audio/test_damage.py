"""A recording is read whole, or reported with the times of what is missing."""

import random
import re
from contextlib import suppress

import av
import numpy as np
import pytest
import soundfile

from simulst import SimulstError
from simulst.audio.recording import Recording
from tests.support.media import write_media
from tests.support.sounds import noise

SECONDS = 20
KINDS = [
    *((f"a.{suffix}", "aac", 0) for suffix in ("m4a", "mka", "aac", "ts")),
    *((f"v.{suffix}", "aac", SECONDS + 3) for suffix in ("mp4", "mkv", "mov", "ts")),
    *((f"a.{suffix}", "libopus", 0) for suffix in ("webm", "ogg", "mp4")),
    *[("a.mp3", "libmp3lame", 0), ("v.avi", "libmp3lame", SECONDS), ("a.flac", "flac", 0)],
    *[("a.wav", "pcm_s16le", 0), ("a.aiff", "pcm_s16be", 0), ("a.au", "pcm_s16be", 0)],
    *[("a.w64", "pcm_s16le", 0), ("a.caf", "pcm_s16le", 0)],
]
each_kind = pytest.mark.parametrize(("name", "codec", "video_s"), KINDS)


def written(folder, name, codec, video_s=0, start_s=0):
    options = {"movflags": "faststart"} if name.endswith(("mp4", "m4a", "mov")) else {}
    return write_media(folder / name, [("und", [(start_s, noise(SECONDS))])], codec, video_s, options=options)


def read(path):
    """The seconds of sound, the warnings, and the error."""
    blocks, notes, fault = [np.zeros(0)], [], None
    try:
        with Recording(path, on_damage=notes.append) as recording:
            blocks.extend(recording)
    except SimulstError as error:
        fault = str(error)
    audio = np.concatenate(blocks)
    tenths = audio[: len(audio) // 1600 * 1600].reshape(-1, 1600)
    return np.count_nonzero(tenths.std(axis=1) > 0.005) / 10, notes, fault


class Pipe:
    def __init__(self, file):
        self.write = file.write


@each_kind
def test_a_whole_file_is_read_without_a_word(tmp_path, name, codec, video_s):
    assert read(written(tmp_path, name, codec, video_s)) == (pytest.approx(SECONDS, abs=0.3), [], None)


@each_kind
def test_a_cut_file_is_reported_with_its_time(tmp_path, name, codec, video_s):
    path, rng = written(tmp_path, name, codec, video_s), random.Random(name)
    data = path.read_bytes()
    for _ in range(4):
        path.write_bytes(data[: round(rng.uniform(0.15, 0.8) * len(data)) | 1])
        heard_s, notes, fault = read(path)
        assert (fault is None) == name.endswith(("ogg", "ts", "aac"))  # these state no length
        (time,) = re.findall(r"(?:after|at) (\d+\.\d) s", fault or notes[-1])
        assert float(time) == pytest.approx(heard_s, abs=0.4)


@pytest.mark.parametrize(("name", "codec", "video_s"), [kind for kind in KINDS if "pcm" not in kind[1]])
def test_damage_in_the_middle_is_passed_and_reported_with_its_times(tmp_path, name, codec, video_s):
    path, rng = written(tmp_path, name, codec, video_s), random.Random(name)
    data = path.read_bytes()
    for _ in range(4):
        start, length = (round(rng.uniform(*share) * len(data)) for share in ((0.2, 0.4), (0.05, 0.2)))
        path.write_bytes(data[:start] + bytes(length) + data[start + length :])
        heard_s, notes, fault = read(path)
        spans = re.findall(r"from (\d+\.\d) s to (\d+\.\d) s", " ".join(notes))
        assert fault is None
        assert heard_s > SECONDS / 2
        assert heard_s + sum(float(end) - float(begin) for begin, end in spans) == pytest.approx(
            SECONDS, abs=0.8
        )


@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("flac", "flac"),
        ("wav", "pcm_s16le"),
        ("mp3", "libmp3lame"),
        ("matroska", "pcm_s16le"),
        ("avi", "mp2"),
    ],
)
def test_what_was_written_to_a_pipe_states_no_length_and_is_whole(tmp_path, container, codec):
    with (tmp_path / "piped").open("wb") as file:
        write_media(Pipe(file), [("und", [(0, noise(SECONDS))])], codec, container=container)
    assert read(tmp_path / "piped") == (pytest.approx(SECONDS, abs=0.3), [], None)


def test_a_matroska_segment_that_starts_late_is_whole(tmp_path):
    path = written(tmp_path, "part1.webm", "libopus", start_s=10)
    assert read(path) == (pytest.approx(SECONDS, abs=0.3), [], None)


def test_a_flac_cut_without_encoding_keeps_a_stale_length_and_is_whole(tmp_path):
    source = written(tmp_path, "a.flac", "flac")
    with av.open(source) as container:
        packet = [each for each in container.demux() if each.size][100]
        end, end_s = packet.pos, float(packet.pts * packet.time_base)
    source.write_bytes(source.read_bytes()[:end])
    heard_s, (note,), fault = read(source)
    assert (heard_s, fault) == (pytest.approx(end_s, abs=0.1), None)
    assert "its header says 20.0 s" in note


@pytest.mark.parametrize("name", ["a.flac", "a.wav"])
def test_the_recording_of_a_killed_event_is_read_to_its_end(tmp_path, name):
    with (
        suppress(soundfile.SoundFileError),
        soundfile.SoundFile(tmp_path / name, "w", 16000, 1, "PCM_16") as file,
    ):
        file.write(noise(SECONDS))
        (tmp_path / f"killed-{name}").write_bytes((tmp_path / name).read_bytes())
    heard_s, _, fault = read(tmp_path / f"killed-{name}")
    assert (heard_s, fault) == (pytest.approx(SECONDS, abs=0.4), None)
