"""`translate URL` and `live URL`, across a restart of the sender."""

import signal
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from simulst.outputs.events import read_events
from tests.support.command import assert_refused, free_port, simulst, start, wait_for
from tests.support.senders import hls, is_listening, rtmp, sender, web_server
from tests.support.sounds import noise, speech

ROOM_TONE = noise(60, level=1e-4)
BEFORE, AFTER = (np.concatenate([part, ROOM_TONE]) for part in (speech(0, 3.2), speech(15.1, 17.6)))


@contextmanager
def translating(tmp_path, *arguments):
    """Yields a function that gives the text so far. At the end it is stopped as a user would."""
    log = tmp_path / "log.jsonl"
    with start(*arguments, "--from", "it", "--to", "it", "-o", log) as process:
        try:
            yield lambda: "".join(event.text for event in read_events(log)) if log.exists() else ""
            process.send_signal(signal.SIGINT)
            messages = process.communicate(timeout=30)[1].decode()
        finally:
            process.kill()
    assert "has stopped sending" in messages and "is back" in messages
    assert "hunter2" not in messages + log.read_text() and "Traceback" not in messages


def test_hls_is_translated_across_a_restart(whisper_name, tmp_path):
    with web_server(tmp_path) as server, ExitStack() as stack:
        first = stack.enter_context(sender(BEFORE, tmp_path, *hls(tmp_path)))
        wait_for((tmp_path / "live.m3u8").exists)
        first.send_signal(signal.SIGSTOP)  # a listener joins three segments from the end
        url = f"{server.url}/live.m3u8?key=hunter2"
        with translating(tmp_path, "translate", url, "--model", whisper_name) as text:
            wait_for(lambda: server.paths)
            first.send_signal(signal.SIGCONT)
            wait_for(lambda: "numero" in text())
            first.kill()
            stack.enter_context(sender(AFTER, tmp_path, *hls(tmp_path)))
            wait_for(lambda: "prima" in text())
    assert text().count("numero") == text().count("prima") == 1


def test_rtmp_is_translated_across_a_restart(whisper_name, tmp_path):
    url = f"rtmp://127.0.0.1:{(port := free_port())}/live/hunter2"
    with ExitStack() as stack:
        first = stack.enter_context(sender(BEFORE, tmp_path, *rtmp(url)))
        wait_for(lambda: is_listening(first, port))
        with translating(tmp_path, "live", url, "--model", whisper_name) as text:
            wait_for(lambda: "numero" in text())
            first.kill()
            first.wait()
            stack.enter_context(sender(AFTER, tmp_path, *rtmp(url)))
            wait_for(lambda: "prima" in text())
    assert text().count("numero") == text().count("prima") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["translate", "{url}"], "Connection refused"),
        (["translate", "a.wav", "{url}"], "extra argument"),
        (["translate", "ftp://hunter2@127.0.0.1/a"], "Begin it with"),
        (["live", "talk.wav"], "translate --realtime"),
        (["live", "{url}", "--mic", "USB"], "cannot be mixed"),
        (["live", "--server", "http://127.0.0.1", "--cutoff", "1"], "The server chooses"),
    ],
)
def test_a_bad_source_is_refused_without_its_key(arguments, cause):
    url = f"rtmp://me:hunter2@127.0.0.1:{free_port()}/live/hunter2"
    done = simulst(*(each.format(url=url) for each in arguments), "--to", "en")
    assert_refused(done, cause)
    assert "hunter2" not in done.stderr
