"""`simulst live` on a real sound server."""

import ctypes.util
import shutil
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pysubs2
import pytest
import soundfile

from tests.support.command import assert_refused, simulst, start, wait_for
from tests.support.sounds import pcm, speech
from tests.support.virtual_mic import VirtualMic


@pytest.fixture
def mic():
    if not (
        all(map(shutil.which, ["pulseaudio", "pactl", "paplay"])) and ctypes.util.find_library("portaudio")
    ):
        pytest.skip("needs pulseaudio, pulseaudio-utils, libasound2-plugins and libportaudio2")
    with tempfile.TemporaryDirectory() as folder:  # pytest's own paths are too long for a socket
        microphone = VirtualMic(Path(folder))
        microphone.start()
        yield microphone
        microphone.stop()


@contextmanager
def listening(mic, tmp_path, *options):
    """Yields the process, and functions that give what it has written to stdout and stderr so far."""
    out, err = tmp_path / "stdout", tmp_path / "stderr"
    with out.open("wb") as stdout, err.open("wb") as stderr:
        process = start(
            "live", "--from", "it", "--to", "it", *options, env=mic.env, stdout=stdout, stderr=stderr
        )
    with process:
        try:
            wait_for(lambda: "Listening" in err.read_text() or process.poll() is not None)
            assert process.poll() is None, err.read_text()
            yield process, lambda: out.read_text("utf-8"), err.read_text
        finally:
            process.kill()


def test_an_event_with_a_mute_a_stall_and_a_lost_server(mic, whisper_name, tmp_path):
    (tmp_path / "talk.srt").write_text("the first half")
    files = [
        "-o",
        tmp_path / "talk.srt",
        "--record",
        tmp_path / "talk.flac",
        "--caption-file",
        tmp_path / "obs.txt",
    ]
    with listening(mic, tmp_path, "--model", whisper_name, *files) as (process, text, messages):
        mic.pactl("set-source-mute mic 1")
        mic.play(speech(0, 2))
        mic.pactl("set-source-mute mic 0")
        assert text() == ""

        mic.play(speech(0, 3.2))
        mic.pactl("suspend-sink room 1")
        wait_for(lambda: "No audio is coming" in messages(), seconds=2)
        wait_for(lambda: "ancora" in text())  # the last word does not wait for the microphone's return
        assert "ancora" in (tmp_path / "obs.txt").read_text("utf-8")
        mic.pactl("suspend-sink room 0")
        wait_for(lambda: "is back" in messages())

        mic.stop()
        wait_for(lambda: messages().count("No audio is coming") == 2)
        mic.start()
        wait_for(lambda: messages().count("is back") == 2)
        mic.play(speech(15.1, 18))

        mic.pactl("suspend-sink room 1")
        wait_for(lambda: messages().count("No audio is coming") == 3)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == 0

    assert text().count("numero") == text().count("chiamata") == 1
    cues = pysubs2.load(tmp_path / "talk.srt")
    assert " ".join(cue.plaintext for cue in cues).split() == text().split()
    assert (tmp_path / "talk.1.srt").read_text() == "the first half"
    assert (tmp_path / "obs.txt").read_text() == ""
    recorded, rate = soundfile.read(tmp_path / "talk.flac")
    first_sound_s = np.flatnonzero(np.abs(recorded) > 0.05)[0] / rate
    assert cues[0].start / 1000 == pytest.approx(first_sound_s, abs=0.5)
    assert "Traceback" not in messages()


def test_devices_lists_monitors_and_one_can_be_mixed_with_a_microphone(mic, whisper_name, tmp_path):
    listing = simulst("devices", env=mic.env).stdout
    assert "room.monitor  (48000 Hz, system audio)" in listing
    assert_refused(simulst("live", "--to", "en", "--mic", "Yeti", env=mic.env), "No input matches 'Yeti'")

    mic.pactl("set-source-mute mic 1")  # so only the monitor can hear
    mics = "--mic", "MONITOR", "--mic", "mic"
    with listening(mic, tmp_path, "--model", whisper_name, *mics, "--cutoff", 5) as (process, text, messages):
        assert "room.monitor and mic." in messages()
        mic.play(speech(0, 3.2))
        assert text() == ""
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=10) == 0
    assert "numero" in text()


def test_pcm_from_a_pipe(whisper_name):
    done = simulst(
        "live", "-", "--from", "it", "--to", "en", "--model", whisper_name, stdin=pcm(speech(15.1, 17.6))
    )
    assert done.returncode == 0
    assert "first" in done.stdout


def test_without_portaudio_the_package_is_named_and_files_still_work(whisper_name, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    env = {"PYTHONPATH": str(tmp_path)}
    for command in (["devices"], ["live", "--to", "en"]):
        assert_refused(simulst(*command, env=env), "libportaudio2")
    done = simulst(
        "translate",
        "-",
        "--pcm-rate",
        16000,
        "--to",
        "en",
        "--model",
        whisper_name,
        stdin=pcm(speech(15.1, 17.6)),
        env=env,
    )
    assert "first" in done.stdout
