import json
import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pysubs2
import pytest
import soundfile

from tests.support.command import assert_refused, free_port, simulst, start, wait_for
from tests.support.media import write_media
from tests.support.sounds import speech

OURS = ["a/x.mp4.en.srt", "a/x.wav.en.srt", "b/x.en.srt", "talk:1.en.srt", "v1.2.en.srt"]


@pytest.fixture
def batch(whisper_name, tmp_path):
    (tmp_path / "in").mkdir()
    return (
        "batch",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--from",
        "it",
        "--to",
        "en",
        "--model",
        whisper_name,
    )


def statuses(done):
    return {row["input"]: row["status"] for row in json.loads(done.stdout)["files"]}


def written(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.srt"))


def test_a_folder_as_users_have_it(batch, tmp_path):
    root, out, sentence = tmp_path / "in", tmp_path / "out", speech(15.1, 18.3)
    for folder in (root / "a", root / "b", out):
        folder.mkdir()
    write_media(root / "a/x.mp4", [("ita", [(2, sentence)])], video_s=6)
    write_media(root / "b/x.MP4", [("ita", [(0, sentence)]), ("eng", [(0, 0 * sentence)])])
    soundfile.write(root / "a/x.wav", np.stack([sentence, -sentence], axis=1), 16000)
    for name in ("v1.2.mp3", "talk:1.mp3", "mine.flac", "half.mp3"):
        soundfile.write(root / name, sentence, 16000)
    os.truncate(root / "half.mp3", (root / "half.mp3").stat().st_size // 2)
    write_media(root / "mute.mp4", [], video_s=1)
    (root / "empty.wav").touch()
    (out / "mine.en.srt").write_text("my own")

    done = simulst(*batch, "--format", "srt", "--format", "TXT")
    assert done.returncode == 1
    for cause in (
        "empty.wav is empty",
        "half.mp3 breaks off",
        "mute.mp4 has no sound",
        "mine.en.srt was not written",
    ):
        assert cause in done.stderr
    assert "b/x.MP4: Used audio track 1 of 2" in done.stderr
    assert written(out) == sorted([*OURS, "mine.en.srt"])
    assert (out / "mine.en.srt").read_text() == "my own"
    assert all("first" in (out / name).read_text() for name in [*OURS, "mine.en.txt"])
    late, prompt = (pysubs2.load(out / name)[0].start for name in OURS[:2])
    assert late - prompt == pytest.approx(2000, abs=300)

    for name in ("half.mp3", "mute.mp4", "empty.wav", "mine.flac"):
        (root / name).unlink()
    again = simulst(*batch, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert again.returncode == 0
    assert list(statuses(again).values()) == ["skipped"] * 5
    assert "torch" not in again.stderr


def five_files(root):
    for number in range(1, 6):  # longest first is the order of work
        soundfile.write(root / f"{number}.wav", speech(0, 9 - number / 10), 16000)


def test_killed_in_the_third_file_and_run_again(batch, tmp_path):
    five_files(tmp_path / "in")
    with start(*batch, "--streams", 1) as process:
        wait_for((tmp_path / "out/2.en.srt").exists)
        process.send_signal(signal.SIGSTOP)
        assert_refused(simulst(*batch), "Another run is writing")
        process.kill()
    finished = written(tmp_path / "out")
    assert 2 <= len(finished) < 5
    soundfile.write(tmp_path / "in/1.wav", speech(0, 3.2), 16000)

    done = simulst(*batch, "--json")
    expected = ["translated"] + ["skipped"] * (len(finished) - 1) + ["translated"] * (5 - len(finished))
    assert list(statuses(done).values()) == expected
    assert ["password" in (tmp_path / "out" / name).read_text() for name in written(tmp_path / "out")] == [
        False
    ] + [True] * 4


def test_what_cannot_be_done_is_refused(batch, tmp_path):
    assert_refused(simulst(*batch), "holds no audio or video")
    assert_refused(simulst(*batch, "--format", "doc"), "Unknown format")
    assert_refused(simulst(*batch, tmp_path / "absent.wav"), "absent.wav")
    assert not (tmp_path / "out").exists()
    five_files(tmp_path / "in")
    assert_refused(simulst(*batch, "--ray", f"127.0.0.1:{free_port()}"), "No Ray cluster answers")


_CLUSTER = """
import sys, ray
context = ray.init(num_cpus=1, include_dashboard=False, object_store_memory=80 << 20, log_to_driver=False)
print(context.address_info["address"], flush=True)
sys.stdin.read()
"""
# With clusters disabled, Ray takes the loopback address for its own.
_LOCAL_RAY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@pytest.fixture
def cluster():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | _LOCAL_RAY | {"RAY_worker_niceness": "0"}  # or other tests starve the actor
    with subprocess.Popen([sys.executable, "-c", _CLUSTER], env=env, **pipes) as head:
        yield head.stdout.readline().strip(), psutil.Process(head.pid)


def test_the_files_of_a_killed_ray_actor_are_done_again(batch, tmp_path, cluster):
    address, head = cluster
    sockets = (each for child in head.children(recursive=True) for each in child.net_connections())
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} <= {"127.0.0.1", "::ffff:127.0.0.1"}
    five_files(tmp_path / "in")
    with start(*batch, "--ray", address, "--streams", 2, env=_LOCAL_RAY, text=True) as process:
        wait_for((tmp_path / "out/1.en.srt").exists)
        (actor,) = (
            each for each in head.children(recursive=True) if "ray::_Actor" in " ".join(each.cmdline())
        )
        actor.kill()
        _, errors = process.communicate(timeout=100)
    assert process.returncode == 0, errors
    assert "A Ray worker died" in errors
    assert ["password" in (tmp_path / "out" / name).read_text() for name in written(tmp_path / "out")] == [
        True
    ] * 5
