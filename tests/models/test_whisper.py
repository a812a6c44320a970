import subprocess
import sys
from dataclasses import replace

import jiwer
import numpy as np
import pytest
import torch
from transformers import WhisperFeatureExtractor

from simulst import Settings, SimulstError
from simulst.decoding.kv_cache import Feed
from simulst.models.whisper.encoder_cache import Memory
from simulst.models.whisper.features import Spectrogram
from simulst.models.whisper.layers import WhisperContinuation, encode
from simulst.streaming.request import Step
from simulst.task import Task
from tests.support.loaders import plain, tuned
from tests.support.sounds import decoded, noise, run, silence, speech, text_of, tone


@pytest.mark.parametrize(
    "task", [Task.of("it", "en"), Task.of(None, "en", ["Zug"], "Berlin"), Task.of("de", "de")]
)
def test_a_full_window_equals_the_plain_twin(tiny, task):
    """At 30 s there is no padding to stand in for, so the tuned path must be exact."""
    settings = Settings(no_repeat_ngram=2)
    fast, slow = (load(tiny("whisper").folder).adapter.decoder(task, settings) for load in (tuned, plain))
    step = Step(noise(30), kept=(300, 301), limit=10)
    expected = slow.decode([step])[0]
    actual = fast.decode([replace(step, draft=(*expected.tokens[:3], 7, *expected.tokens[4:]))])[0]
    assert len(expected.tokens) > 4
    assert (actual.tokens, actual.ended) == (expected.tokens, expected.ended)
    np.testing.assert_allclose(actual.attention, expected.attention, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("load", [tuned, plain])
@pytest.mark.parametrize("beams", [1, 4])
def test_a_sentence_does_not_open_in_lower_case(tiny, load, beams, monkeypatch):
    decoder = load(tiny("whisper").folder).adapter.decoder(Task.of("it", "en"), Settings(beams=beams))
    step = Step(noise(2), limit=3, least=1)
    usual = decoder.decode([step])[0].tokens
    monkeypatch.setattr(decoder.model, "lower_case", [usual[0]])
    assert decoder.decode([step])[0].tokens == usual
    assert decoder.decode([replace(step, draft=usual, opens_sentence=True)])[0].tokens[0] != usual[0]


def test_lower_case_words_are_told_from_capitals_digits_and_word_ends(whisper):
    vocabulary, lower_case = whisper.adapter.vocabulary, set(whisper.adapter.lower_case)
    texts = (" a", " zoo", " To", " 3", "ing", " {")
    assert [text for text in texts if vocabulary.encode(text)[0] in lower_case] == [" a", " zoo"]


@pytest.mark.parametrize("bins", [80, 128])
def test_the_spectrogram_equals_that_of_transformers(bins):
    audio = np.concatenate([speech(0, 3), silence(1)])
    stock = WhisperFeatureExtractor(feature_size=bins)(audio, sampling_rate=16000, padding="longest")
    np.testing.assert_allclose(Spectrogram(bins)(audio), stock["input_features"][0], atol=1e-4)


def test_the_weights_are_those_that_were_saved(tiny):
    stock, loaded = tiny("whisper").stock, plain(tiny("whisper").folder).adapter.network
    torch.testing.assert_close(loaded.state_dict(), stock.state_dict(), atol=0, rtol=0)


def test_whisper_runs_without_importing_transformers(tiny):
    script = f"import sys, simulst; model = simulst.load_model({str(tiny('whisper').folder)!r})"
    script += "; stream = model.stream(target='en', settings=simulst.Settings(voice_gate=False))"
    script += "; stream.push([0.1, -0.1] * 8000); sys.exit('transformers' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@torch.inference_mode()
def test_branches_in_one_row_equal_texts_fed_apart(tiny):
    model, prompt = tuned(tiny("whisper").folder).adapter, [5, 6, 7]
    window = encode(model.network, model.mels(speech(0, 2), 128), model.padding)
    heads = model.alignment_heads

    def fresh():
        return WhisperContinuation(model.network, [window], [2], capacity=8)

    tree = fresh()
    tree.feed([Feed(0, 0, prompt, 1)])
    tree.feed([Feed(0, 3, [300, 301], 2, trunk=3, branches=[[3], [4]])])
    logits = tree.feed([Feed(0, 5, [302, 303], 2, trunk=3, branches=[[4, 5], [3, 6]])])
    for actual, text, places in zip(logits, ([301, 302], [300, 303]), ([0, 2, 3], [0, 1, 4]), strict=True):
        line = fresh()
        torch.testing.assert_close(actual, line.feed([Feed(0, 0, prompt + text, 1)])[0], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(tree.rows(0, places, 100, heads), line.rows(0, range(3), 100, heads))


@torch.inference_mode()
@pytest.mark.parametrize("earlier_frames", [200, 120], ids=["in place", "outgrown"])
def test_settled_frames_are_exact_when_they_have_not_changed(tiny, earlier_frames):
    model = tuned(tiny("whisper").folder).adapter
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
    frames, queries = Memory.of(*torch.randn(2, 40, 3, 8)), torch.randn(5, 3, 8)
    padding = Memory.of(*torch.randn(2, 128, 3, 8))
    roomy = padding.continued(0, frames, padding, missing=1)
    tight = Memory(*map(torch.cat, zip(frames, padding, strict=True), (1, 1, 2)))
    assert roomy.keys.shape[1] > tight.keys.shape[1]
    torch.testing.assert_close(roomy.attend(queries), tight.attend(queries))


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("kept", [(300, 301), (300, 301, 302, 303), (300, 9, 302), ()])
def test_carried_text_is_exact_when_the_audio_has_not_grown(tiny, beams, kept):
    """Also for other layers' attention, as `simulst align --by` asks for it."""
    model, task = tuned(tiny("whisper").folder).adapter, Task.of("it", "en", ["Zug"])
    first, decoder = (model.decoder(task, Settings(beams=beams, layers=(layer,))) for layer in (0, 1))
    step = Step(speech(0, 7), (*[299] * 5, *kept), limit=6)
    carried = first.decode([replace(step, kept=(*[299] * 5, 300, 301))])[0].carried
    expected, *resumed = decoder.decode([step, replace(step, carried=carried)])
    resumed += decoder.decode([replace(step, carried=carried)])  # as after running out of memory
    for actual in resumed:
        assert actual.tokens == expected.tokens
        np.testing.assert_allclose(actual.attention, expected.attention, atol=1e-6, rtol=1e-3)


def test_the_longest_hint_and_history_fit_the_decoder(tiny):
    decoder = tuned(tiny("whisper").folder).adapter.decoder(
        Task.of("it", "en", context="Zug " * 223), Settings()
    )
    for kept in (128, 219, 220, 256):
        assert len(decoder.decode([Step(noise(1), kept=(300,) * kept)])[0].attention) > kept


def test_what_whisper_cannot_take_is_refused(tiny):
    model = tuned(tiny("whisper").folder)
    with pytest.raises(SimulstError, match="Whisper reads 223"):
        model.stream(target="en", glossary=[f"term{n}" for n in range(200)])
    with pytest.raises(SimulstError, match="at most 30 s"):
        model.stream(target="en", settings=Settings(max_window_s=31))
    with pytest.raises(SimulstError, match="no instructions"):
        model.stream(target="en", settings=Settings(prompt="Translate."))


def transcribe(model, audio, **options):
    return text_of(run(model.stream(source="it", target="it", **options), audio))


def test_real_speech_reads_as_with_full_padding(whisper, whisper_name):
    settings = Settings(rule="offline")
    assert (
        jiwer.cer(*(transcribe(m, speech(), settings=settings) for m in (plain(whisper_name), whisper)))
        < 0.06
    )


def test_real_speech_is_translated_as_it_comes_with_or_without_its_language(whisper):
    for source in ("it", None):
        commits = run(whisper.stream(source=source, target="en"), speech(0, 8.5))
        assert len(commits) >= 5
        assert "number" in text_of(commits)
        assert "password" in text_of(commits).lower()


def test_a_glossary_changes_a_name_and_still_does_after_many_cuts(whisper):
    audio = np.concatenate([speech(8.7, 15.1)] * 20)
    assert "Asterysko" not in transcribe(whisper, audio[: 7 * 16000])
    stream, cuts = whisper.open(Task.of("it", "it", ["Asterysko"]), Settings()), []
    stream.policy.on_step = lambda trace: cuts.append(trace.cut_sample > 0)
    commits = run(stream, audio)
    assert sum(cuts) >= 5
    assert "Asterysko" in text_of(commit for commit in commits if commit.start < 7)
    assert "Asterysko" in text_of(commit for commit in commits if commit.start > 120)


@pytest.mark.parametrize(
    "audio",
    [silence(60), noise(60, 0.001), noise(60, 0.2), tone(60, 50), tone(60, 1000)],
    ids=["zeros", "faint noise", "loud noise", "hum", "tone"],
)
def test_what_is_not_speech_never_reaches_the_model(whisper, audio):
    stream = whisper.open(Task.of("it", "en"), Settings())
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
