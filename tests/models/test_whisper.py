import subprocess
import sys

import jiwer
import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor

from simulst import Settings, SimulstError
from simulst.models.log_mel import Spectrogram
from simulst.models.whisper.compact_cache import AudioKV, encode
from simulst.streaming.request import DecodeRequest
from simulst.task import Task
from tests.support.loaders import assert_same, open_session, optimized, reference, step
from tests.support.sounds import decoded, noise, run, silence, speech, text_of, tone


@pytest.mark.parametrize(
    "task", [Task.of("it", "en"), Task.of(None, "en", ["Zug"], "Berlin"), Task.of("de", "de")]
)
def test_a_full_window_equals_the_reference(tiny, task):
    """At 30 s there is no padding to stand in for, so the runner must be exact."""
    models = (load(tiny("whisper").folder) for load in (optimized, reference))
    fast, slow = (open_session(model, task, no_repeat_ngram=2, beams=1) for model in models)
    request = {"audio": noise(30), "prefix": (300, 301), "max_new_tokens": 10}
    expected = step(slow, **request)
    assert len(expected.tokens) > 4
    assert_same(step(fast, **request, draft=(*expected.tokens[:3], 7, *expected.tokens[4:])), expected)


def test_beams_find_what_those_of_transformers_find(whisper_name):
    models = (load(whisper_name) for load in (optimized, reference))
    audio = np.concatenate([speech(), silence(9.8)])
    fast, slow = (
        step(open_session(model, Task.of("it", "en")), audio, max_new_tokens=12) for model in models
    )
    greedy = step(
        open_session(optimized(whisper_name), Task.of("it", "en"), beams=1), audio, max_new_tokens=12
    )
    assert_same(fast, slow, atol=1e-5)
    assert np.prod(fast.probs) > np.prod(greedy.probs)


@pytest.mark.parametrize("load", [optimized, reference])
@pytest.mark.parametrize("beams", [1, 4])
def test_a_sentence_does_not_open_in_lower_case(tiny, load, beams):
    def first_tokens(lower_case, **request):
        model = load.__wrapped__(tiny("whisper").folder)  # one of its own
        model.runner.model.lower_case = lower_case
        session = open_session(model, Task.of("it", "en"), beams=beams)
        return step(session, noise(2), max_new_tokens=3, min_new_tokens=1, **request).tokens

    usual = first_tokens([])
    assert first_tokens([usual[0]]) == usual
    assert first_tokens([usual[0]], draft=usual, opens_sentence=True)[0] != usual[0]


def test_lower_case_words_are_told_from_capitals_digits_and_word_ends(whisper):
    vocabulary, lower_case = whisper.runner.vocabulary, set(whisper.runner.model.lower_case)
    texts = (" a", " zoo", " To", " 3", "ing", " {")
    assert [text for text in texts if vocabulary.encode(text)[0] in lower_case] == [" a", " zoo"]


@pytest.mark.parametrize("bins", [80, 128])
def test_the_spectrogram_equals_that_of_transformers(bins):
    audio = np.concatenate([speech(0, 3), silence(1)])
    stock = WhisperFeatureExtractor(feature_size=bins)(audio, sampling_rate=16000, padding="longest")
    np.testing.assert_allclose(
        Spectrogram(bins, "cpu")(torch.from_numpy(audio)[None]), stock["input_features"], atol=1e-4
    )


def test_the_weights_are_those_that_were_saved(tiny):
    stock, loaded = tiny("whisper").stock, reference(tiny("whisper").folder).runner.hf
    torch.testing.assert_close(loaded.state_dict(), stock.state_dict(), atol=0, rtol=0)


def test_whisper_runs_without_importing_transformers(tiny):
    script = f"import sys, simulst; model = simulst.load_model({str(tiny('whisper').folder)!r})"
    script += "; stream = model.stream(target='en', settings=simulst.Settings(voice_gate=False))"
    script += "; stream.push([0.1, -0.1] * 8000); sys.exit('transformers' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@torch.inference_mode()
@pytest.mark.parametrize("earlier_frames", [200, 120], ids=["in place", "outgrown"])
def test_settled_frames_are_exact_when_they_have_not_changed(tiny, earlier_frames):
    model = optimized(tiny("whisper").folder).runner.model
    mels = model.mels(speech(0, 4), 232)
    whole = encode(model.network, mels, model.padding)
    earlier = encode(model.network, mels[..., : 2 * earlier_frames], model.padding)
    for stale, fresh in zip(earlier, whole, strict=True):
        stale.keys[:, :96], stale.values[:, :96] = fresh.keys[:, :96], fresh.values[:, :96]
    grown = encode(model.network, mels, model.padding, earlier, 96)
    torch.testing.assert_close(grown, whole, atol=1e-4, rtol=1e-4)


@torch.inference_mode()
def test_the_room_for_later_frames_is_not_heard():
    torch.manual_seed(0)
    frames, queries = AudioKV.of(torch.randn(40, 6, 8)), torch.randn(5, 3, 8)
    padding = AudioKV.of(torch.randn(128, 6, 8))
    roomy = padding.continued(0, frames, padding, missing=1)
    tight = AudioKV(*map(torch.cat, zip(frames, padding, strict=True), (1, 1, 2)))
    assert roomy.keys.shape[1] > tight.keys.shape[1]
    torch.testing.assert_close(roomy.attend(queries), tight.attend(queries))


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("kept", [(300, 301), (300, 301, 302, 303), (300, 9, 302), ()])
def test_cached_text_is_exact_when_the_audio_has_not_grown(tiny, beams, kept):
    """Also for other layers' attention, as `simulst align --by` asks for it, and after another stream."""
    model, task = optimized(tiny("whisper").folder), Task.of("it", "en", ["Zug"])
    fresh, resumed, other = (open_session(model, task, beams=beams, layers=(layer,)) for layer in (1, 0, 0))
    audio, request = speech(0, 7), {"prefix": (*[299] * 5, *kept), "max_new_tokens": 6}
    expected = step(fresh, audio, **request)
    step(resumed, audio, **request | {"prefix": (*[299] * 5, 300, 301)})
    step(other, noise(8), (300,) * 9)
    resumed.heads = fresh.heads
    assert_same(step(resumed, audio, **request), expected)
    assert_same(
        model.runner.decode([DecodeRequest(each, audio, **request) for each in (other, resumed)])[1], expected
    )


def test_the_longest_hint_and_history_fit_the_decoder(tiny):
    session = open_session(optimized(tiny("whisper").folder), Task.of("it", "en", context="Zug " * 223))
    for kept in (128, 219, 220, 256):
        assert len(step(session, noise(1), (300,) * kept).attention) > kept


def test_a_change_of_language_is_followed_in_a_long_window(whisper, shared):
    audio = np.concatenate([speech(0, 15), decoded(shared / "speech/prompts-fr-en.ogg")[: 9 * 16000]])
    session = open_session(whisper, Task.of(None, "en"))
    seconds = range(1, 25)
    changes = [s for s in seconds if step(session, audio[: s * 16000], max_new_tokens=1).language_changed]
    assert session.language.likeliest == "fr"
    assert 15 < changes[-1] <= 21
    assert not [s for s in changes if 3 < s <= 15]


def test_the_language_of_a_long_first_window_is_detected(whisper):
    session = open_session(whisper, Task.of(None, "en"))
    step(session, speech(0, 8), max_new_tokens=1)
    assert session.language.likeliest == "it"


def test_what_whisper_cannot_take_is_refused(tiny):
    model = optimized(tiny("whisper").folder)
    with pytest.raises(SimulstError, match="Whisper reads 223"):
        model.stream(target="en", glossary=[f"term{n}" for n in range(200)])
    with pytest.raises(SimulstError, match="at most 30 s"):
        model.stream(target="en", settings=Settings(max_window_s=31))
    with pytest.raises(SimulstError, match="no instructions"):
        model.stream(target="en", settings=Settings(prompt="Translate."))


def transcribe(model, audio, **options):
    return text_of(run(model.stream(source="it", target="it", **options), audio))


def test_real_speech_reads_as_with_full_padding(whisper, whisper_name):
    settings = Settings(rule="offline", beams=1)
    assert (
        jiwer.cer(*(transcribe(m, speech(), settings=settings) for m in (reference(whisper_name), whisper)))
        < 0.06
    )


def test_real_speech_is_translated_as_it_comes_with_or_without_its_language(whisper):
    for source in ("it", None):
        commits = run(whisper.stream(source=source, target="en"), speech(0, 8.5))
        assert len(commits) >= 5
        assert "password" in text_of(commits).lower()


def test_a_glossary_changes_a_name_and_still_does_after_many_cuts(whisper):
    audio = np.concatenate([speech(8.7, 15.1)] * 8)
    assert "Asterysko" not in transcribe(whisper, audio[: 7 * 16000])
    stream, cuts = whisper.open([Task.of("it", "it", ["Asterysko"])], Settings(context_s=0)), []
    stream.policy.on_step = lambda trace: cuts.append(trace.cut_sample > 0)
    commits = run(stream, audio)
    assert sum(cuts) >= 5
    assert "Asterysko" in text_of(commit for commit in commits if commit.start < 7)
    assert "Asterysko" in text_of(commit for commit in commits if commit.start > 44)


@pytest.mark.parametrize(
    "audio",
    [silence(60), noise(60, 0.001), noise(60, 0.2), tone(60, 50), tone(60, 1000)],
    ids=["zeros", "faint noise", "loud noise", "hum", "tone"],
)
def test_what_is_not_speech_never_reaches_the_model(whisper, audio):
    stream = whisper.open([Task.of("it", "en")], Settings())
    stream.policy.on_step = lambda _: pytest.fail("the model ran")
    assert run(stream, audio) == []


def with_nans(audio):
    audio = audio.copy()
    audio[[100, 9000, 20000]] = np.nan, np.inf, -np.inf
    return audio


@pytest.mark.parametrize(
    "spoil",
    [lambda audio: audio * 0.004 / np.abs(audio).max(), lambda audio: 0.1 * audio + 0.4, with_nans],
    ids=["quiet", "offset", "not numbers"],
)
def test_poor_recordings_are_still_heard(whisper, spoil):
    assert "numero" in transcribe(whisper, spoil(speech(0, 3.2)))


def test_the_quiet_recording_is_translated(whisper, shared):
    text = text_of(run(whisper.stream(source="fr", target="en"), decoded(shared / "speech/quiet-fr-en.ogg")))
    assert "accident" in text.lower()


def test_three_sentences_with_gaps_each_appear_in_time(whisper):
    audio = np.concatenate(
        [speech(0, 3.2), silence(2), speech(3.2, 8.5), silence(30), speech(15.1), silence(5)]
    )
    commits = run(whisper.stream(source="it", target="it"), audio + noise(len(audio) / 16000, 0.001))
    for word, start_s, end_s in (("numero", 0, 3.2), ("requisiti", 5.2, 10.5), ("chiamata", 40.5, 45.6)):
        inside = [commit for commit in commits if start_s - 0.5 <= commit.start <= end_s + 0.5]
        assert word in text_of(inside).lower()
        assert inside[-1].audio_time <= end_s + 2
        commits = commits[len(inside) :]
    assert commits == []
