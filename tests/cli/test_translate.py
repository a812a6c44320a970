import json
import os
import signal
import subprocess
import sys

import pysubs2
import pytest

from tests.support.command import simulst, start
from tests.support.media import write_media
from tests.support.sounds import SAMPLE, pcm, speech

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and terminals")


@pytest.fixture
def transcribe(whisper_name):
    return ["--from", "Italian", "--to", "IT", "--model", whisper_name]


def test_all_outputs_agree_on_the_videos_clock_under_a_legacy_code_page(transcribe, tmp_path):
    video = write_media(
        tmp_path / "talk.mkv", [("ita", [(2, speech(15.1))]), ("deu", [(0, speech(0, 1))])], video_s=8
    )
    outputs = [
        part for suffix in ("txt", "srt", "vtt", "jsonl") for part in ("-o", tmp_path / f"out.{suffix}")
    ]
    done = simulst("translate", video, *transcribe, *outputs, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0
    assert "audio track 1 of 2 (ita)" in done.stderr
    assert "chiamata è" in done.stdout
    events = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text("utf-8").splitlines()]
    assert (
        done.stdout
        == (tmp_path / "out.txt").read_text("utf-8")
        == "".join(event["text"] for event in events) + "\n"
    )
    assert all(
        event["start"] <= event["end"] <= event["audio_time"] and event["compute_delay"] > 0
        for event in events
    )
    for suffix in ("srt", "vtt"):
        cues = pysubs2.load(tmp_path / f"out.{suffix}")
        assert " ".join(cue.plaintext for cue in cues).split() == done.stdout.split()
        assert 1900 < cues[0].start < 2700


def test_half_a_file_through_a_pipe_is_translated_and_then_reported(transcribe, tmp_path):
    data = write_media(tmp_path / "talk.mka", [("ita", [(0, speech(0, 7))])]).read_bytes()
    done = simulst("translate", "-", *transcribe, stdin=data[: len(data) // 2])
    assert done.returncode == 1
    assert "numero" in done.stdout
    assert "standard input breaks off after" in done.stderr


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None)])
def test_a_signal_flushes_the_withheld_words_although_the_pipe_is_silent(transcribe, tmp_path, number):
    options = ["--pcm-rate", 16000, "--cutoff", 2, "-o", tmp_path / "out.srt"]
    with start("translate", "-", *transcribe, *options) as process:
        process.stdin.write(pcm(speech(0, 3.2)))
        process.stdin.flush()
        early = os.read(process.stdout.fileno(), 100)  # so text arrives while the input is still open
        process.send_signal(number)
        assert process.wait(timeout=30) == 128 + number
        text = (early + process.stdout.read()).decode()
        assert b"Traceback" not in process.stderr.read()
    assert b"numero" not in early
    assert "numero" in text
    assert " ".join(cue.plaintext for cue in pysubs2.load(tmp_path / "out.srt")).split() == text.split()


@posix_only
def test_a_closed_pipe_ends_quietly_with_valid_files(transcribe, tmp_path):
    with start("translate", SAMPLE, *transcribe, "-o", tmp_path / "out.vtt") as process:
        os.read(process.stdout.fileno(), 1)
        process.stdout.close()
        assert process.wait(timeout=60) == 1
        assert len(process.stderr.read().splitlines()) == 1
    assert len(pysubs2.load(tmp_path / "out.vtt")) >= 1


@posix_only
def test_a_terminal_shows_draft_and_progress(transcribe):
    screen, terminal = os.openpty()
    options = {"stdout": terminal, "stderr": subprocess.DEVNULL, "env": {"TERM": "xterm", "NO_COLOR": ""}}
    with start("translate", SAMPLE, *transcribe, **options) as process:
        os.close(terminal)
        shown = b""
        while b"numero" not in shown or b"\x1b[2m" not in shown:
            shown += os.read(screen, 4096)
        process.kill()
    os.close(screen)
    assert b"/ 0:20" in shown
    assert b"x real time" in shown
