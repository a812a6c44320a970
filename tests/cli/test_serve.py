"""`simulst serve` on real weights, with real clients. The tests share one server, which the last stops."""

import io
import json
import re
import signal
from base64 import b64encode
from itertools import takewhile
from types import SimpleNamespace
from urllib.request import urlopen

import openai
import pysubs2
import pytest
import soundfile
import soxr
from openai.types.audio import TranslationVerbose
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.command import assert_refused, simulst, start, wait_for
from tests.support.sounds import decoded, pcm, run, silence, speech, text_of

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # OpenAI is retiring its file translation

TOKEN = "open-sesame"
SENTENCE = speech(15.1, 17.6)  # whisper-base mistranslates the first one now and then


@pytest.fixture(scope="module")
def server(whisper_name):
    options = "--model", whisper_name, "--from", "it", "--port", 0, "--max-sessions", 4
    with start("serve", *options, env={"SIMULST_TOKEN": TOKEN}) as process:
        try:
            url = next(filter(None, (re.search(r"http://\S+", line.decode()) for line in process.stderr)))[0]
            with openai.OpenAI(base_url=f"{url}v1", api_key=TOKEN) as client:
                yield SimpleNamespace(url=url, process=process, client=client)
        finally:
            process.kill()


def send(connection, data):
    for begin in range(0, len(data), 9600):
        connection.session.input_audio_buffer.append(audio=b64encode(data[begin : begin + 9600]).decode())


def deltas(events):
    return "".join(event.delta for event in events if event.type == "session.output_transcript.delta")


def test_openais_client_gets_the_words_of_translate(server, whisper, tmp_path):
    data = pcm(soxr.resample(speech(0, 8.6), 16000, 24000))
    with soundfile.SoundFile(path := tmp_path / "talk.wav", "w", 24000, 1) as file:
        file.buffer_write(data, "int16")
    expected = text_of(run(whisper.stream(source="it", target="en"), decoded(path)))
    assert "password" in expected

    with server.client.realtime.translations.connect(model="gpt-realtime-translate") as connection:
        connection.session.update(session={"audio": {"output": {"language": "en"}}})
        send(connection, data)
        connection.session.close()
        assert deltas(connection) == expected


def test_its_file_calls_return_srt_and_verbose_json(server):
    soundfile.write(file := io.BytesIO(), SENTENCE, 16000, format="MP3")
    call = {"file": ("talk.mp3", file.getvalue()), "model": "whisper-1"}
    verbose = server.client.audio.translations.create(**call, response_format="verbose_json")
    assert "first" in TranslationVerbose.model_validate(verbose.model_dump()).segments[0].text
    subtitles = server.client.audio.transcriptions.create(**call, response_format="srt")
    assert "prima" in pysubs2.SSAFile.from_string(subtitles, "srt")[0].plaintext


def first_event(url):
    with urlopen(url) as feed:
        return json.loads(next(line for line in feed if line.startswith(b"data: "))[6:])


def test_live_feeds_all_its_outputs_in_each_language_from_there_without_torch(server, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    arguments = "live", "-", "--to", "en,source", "--server", server.url
    outputs = "-o {lang}.txt --caption-file {lang}.obs --overlay --overlay-port 0 --audience"
    room = "--audience-host 127.0.0.1 --audience-port 0"
    with start(*arguments, *outputs.split(), *room.split(), "--token", TOKEN, cwd=tmp_path) as process:
        try:
            messages = b"".join(takewhile(lambda line: b"Listening" not in line, process.stderr)).decode()
            overlay, audience, _ = re.findall(r"http://\S+", messages)
            process.stdin.write(pcm(SENTENCE))
            process.stdin.flush()
            wait_for(lambda: "lista" in (tmp_path / "source.obs").read_text())  # the pipe has stalled
            for language, word in {"en": "first", "source": "prima"}.items():
                assert word in (tmp_path / f"{language}.obs").read_text()
                assert word in " ".join(first_event(f"{overlay}captions?lang={language}&lines=4"))
                text = (tmp_path / f"{language}.txt").read_text()
                assert word in text and text.startswith(
                    first_event(f"{audience}text?lang={language}")["text"]
                )
            process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 0 and "█▄▄▄█" in messages
    assert_refused(simulst(*arguments), "token is wrong or missing")


def test_the_front_page_translates_a_microphone(server, tmp_path):
    soundfile.write(clip := tmp_path / "clip.wav", [*silence(1), *SENTENCE], 16000)
    fakes = "--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"
    with chromium(*fakes, f"--use-file-for-fake-audio-capture={clip}") as browser:
        page = browser.new_page()
        page.goto(server.url)
        page.fill("#token", TOKEN)
        page.press("#token", "Enter")
        expect(page.locator("#source")).to_have_value("it")
        page.click("#toggle")
        expect(page.locator("#text")).to_contain_text("first", timeout=30_000)
        page.click("#toggle")
        expect(page.locator("#status")).to_have_text("Stopped.", timeout=30_000)


def test_a_port_in_use_is_refused_before_a_model_loads(server):
    assert_refused(simulst("serve", "--port", server.url.strip("/").rpartition(":")[2]), "--port")


def test_sigterm_finishes_the_words_owed_and_nothing_was_logged(server):
    with server.client.realtime.translations.connect(model="any") as connection:
        send(connection, pcm(soxr.resample(SENTENCE, 16000, 24000)))
        connection.session.update(session={})
        events = [connection.recv()]
        while events[-1].type != "session.updated":
            events.append(connection.recv())
        server.process.send_signal(signal.SIGTERM)
        *owed, error, closed = connection
    assert "first" in deltas(events + owed) and deltas(owed)
    assert (error.error.code, closed.audio_time) == ("server_shutting_down", 2.5)
    assert server.process.communicate(timeout=30) == (b"", b"")
    assert server.process.returncode == 0
