"""`live --server`'s listener, against servers that go away."""

from contextlib import ExitStack, closing
from time import sleep

import numpy as np
import pytest

from simulst import SimulstError
from simulst.audio.url import Url
from simulst.task import Task
from simulst.web.remote import RemoteListener, RemoteServer
from simulst.web.remote_session import RemoteSession
from tests.support.command import free_port
from tests.support.senders import Relay, web_server
from tests.support.serving import script, serving, talk
from tests.support.sounds import text_of

AUDIO, FIRST_PART = talk(6), 7 * 16000


class Feed:
    """A live source that has what the test gives it."""

    captured, peak, ended = 0, 0.0, False

    def __init__(self):
        self._taken = 0

    def take(self, wait_s):
        sleep(wait_s if self._taken == self.captured else 0)
        samples, self._taken = AUDIO[self._taken : self.captured], self.captured
        return 0, samples


def connect(url, languages="en", token=None):
    return RemoteServer(Url.parse(url), token, Task.each(None, languages))


def translate(url, languages, interrupt, stall_s=60, after="14"):
    """`interrupt` is called in mid-sentence, once the first part has its text as far as `after`."""
    feed, commits = Feed(), []
    feed.captured = FIRST_PART
    for news in RemoteListener(connect(url, languages), feed, stall_s, 30).listen(lambda: False):
        commits += news
        if not feed.ended and any(commit.text.endswith(after) for commit in commits):
            interrupt()
            feed.captured, feed.ended = len(AUDIO), True
    return {tag: [each for each in commits if each.language == tag] for tag in languages.split(",")}


def times(commits):
    return [word.start for commit in commits for word in commit.words]


def blink(network):
    network.cut()
    network.is_up = True


def test_a_connection_that_breaks_loses_and_doubles_nothing_and_keeps_the_clock():
    with serving() as server, closing(Relay(server.port)) as network:
        whole = translate(network.url, "en,de", lambda: None)
        broken = translate(network.url, "en,de", lambda: blink(network))
    for tag in ("en", "de"):
        assert text_of(whole[tag]) == text_of(broken[tag]) == script(tag, 6)
        np.testing.assert_allclose(times(broken[tag]), times(whole[tag]), atol=0.15)


def test_half_a_word_that_reached_one_language_before_the_break_is_not_written_again(monkeypatch):
    take, lost = RemoteSession.take, iter([" de15"])

    def losing_german(session):
        return [each for each in take(session) if each.text != " de15" or not next(lost, None)]

    monkeypatch.setattr(RemoteSession, "take", losing_german)
    with serving() as server, closing(Relay(server.port)) as network:
        commits = translate(network.url, "en,de", lambda: blink(network), stall_s=0.2, after="en15")
    assert [text_of(commits[tag]) for tag in commits] == [script(tag, 6) for tag in commits]


def test_a_server_that_is_restarted_hands_over_to_the_next():
    port = free_port()
    with ExitStack() as stack:
        url = stack.enter_context(serving(port=port)).url

        def restart():
            stack.close()
            stack.enter_context(serving(port=port))

        assert text_of(translate(f"{url}v1", "de", restart)["de"]) == script("de", 6)


def test_a_server_that_never_returns_is_reported_with_the_time():
    with serving() as server, closing(Relay(server.port)) as network:  # noqa: SIM117
        with pytest.raises(SimulstError, match=r"speech after [67]\.\d s has no text"):
            translate(network.url, "en", network.cut)


def test_each_refusal_gives_its_cause(tmp_path):
    with serving(token="right") as server, web_server(tmp_path) as other:
        for cause, arguments in {
            "token is wrong": (server.url, "en", "wrong"),
            "cannot translate into French": (server.url, "fr", "right"),
            "status 404": (f"{other.url}/hunter2",),
            "cannot be reached": (f"http://me:hunter2@127.0.0.1:{free_port()}",),
        }.items():
            with pytest.raises(SimulstError, match=cause) as refusal:
                connect(*arguments)
            assert "hunter2" not in str(refusal.value)
