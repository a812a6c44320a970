"""The tuned SpeechLLM path against stock transformers, on tiny random checkpoints."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import Phi4MultimodalFeatureExtractor, WhisperFeatureExtractor

from simulst import Settings, SimulstError, Term
from simulst.decoding.kv_cache import Feed
from simulst.models.speech_llm.adapter import MAX_PROMPT_TOKENS
from simulst.models.speech_llm.decoder import ChatContinuation
from simulst.streaming.request import Step
from simulst.task import Task
from tests.support.loaders import plain, tuned
from tests.support.sounds import ROOT, noise, run, speech, text_of, timeline

TASK = Task.of("en", "de")
pytestmark = pytest.mark.parametrize("family", ["phi4", "qwen3-omni"])


def stock_inputs(family, audio):
    """The audio arguments and placeholder count, made without any of our code."""
    if family == "phi4":
        inputs = Phi4MultimodalFeatureExtractor()(audio, sampling_rate=16000, return_tensors="pt")
        return dict(inputs), int(inputs["audio_embed_sizes"][0])
    extractor = WhisperFeatureExtractor(feature_size=128)
    mels = extractor(
        audio, sampling_rate=16000, padding=True, truncation=False, return_tensors="pt"
    ).input_features
    frames = len(audio) // 160
    inputs = {"input_features": mels, "feature_attention_mask": torch.ones(1, frames, dtype=torch.long)}
    return inputs, 13 * (frames // 100) + -(-(frames % 100) // 8)


@pytest.mark.parametrize("seconds", [9, 31, 45, 90])
@torch.inference_mode()
def test_logits_and_rows_equal_the_stock_forward(tiny, family, seconds):
    model, stock = tuned(tiny(family).folder).adapter, tiny(family).stock
    audio = noise(seconds + 0.37) * np.linspace(0.1, 2, round((seconds + 0.37) * 16000), dtype=np.float32)
    decoder = model.decoder(TASK, Settings())
    inputs, frames = stock_inputs(family, audio)
    head, text = decoder.prompt.head, model.vocabulary.encode("Der Zug nach Berlin fährt heute um acht")
    prompt = [*head, *[model.audio_token] * frames, *decoder.prompt.tail]
    ids, span, rows = torch.tensor([prompt + text]), slice(len(head), len(head) + frames), len(text) + 1
    expected = stock(ids, attention_mask=torch.ones_like(ids), **inputs, output_attentions=True)
    expected_logits = expected.logits[0, -rows:].clone()
    expected_rows = torch.cat(expected.attentions)[:, :, -rows:, span].mean(dim=(0, 1))

    embedded = model.embed(model.features(audio))
    continuation = ChatContinuation(model.network, [embedded], len(head), [len(prompt) - 1], rows)
    logits = [
        continuation.feed([Feed(0, 0, [*prompt, *text[:2], 7, 8], 5)])[:3],  # 7 and 8 are a wrong guess
        continuation.feed([Feed(0, len(prompt) + 2, text[2:-1], len(text) - 3)]),
        continuation.feed([Feed(0, len(prompt) + len(text) - 1, text[-1:], 1)]),
    ]

    assert len(model.frame_starts(len(audio))) == frames
    torch.testing.assert_close(torch.cat(logits), expected_logits, atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(continuation.rows(0, rows, decoder.heads), expected_rows, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("choice", [{}, {"layers": (1,)}, {"heads": (0, 4)}, {"layers": (0,), "heads": (5,)}])
def test_a_step_equals_the_plain_twin_whatever_the_draft(tiny, family, choice):
    settings = Settings(repetition_penalty=1.3, no_repeat_ngram=2, **choice)
    fast, slow = (load(tiny(family).folder).adapter.decoder(TASK, settings) for load in (tuned, plain))
    step = Step(speech(0, 3), kept=tuple(fast.model.vocabulary.encode("Der Zug")), limit=12)
    expected = slow.decode([step])[0]
    right = expected.tokens
    assert len(right) > 3
    for draft in [(), right, (*right[:2], 300, *right[3:]), (*right, *right), (fast.model.stop_tokens[0], 5)]:
        actual = fast.decode([replace(step, draft=draft)])[0]
        assert (actual.tokens, actual.ended) == (expected.tokens, expected.ended)
        np.testing.assert_allclose(actual.attention, expected.attention, atol=1e-6, rtol=1e-3)


def test_a_step_that_owes_tokens_does_not_stop(tiny, family, monkeypatch):
    fast, slow = (load(tiny(family).folder).adapter.decoder(TASK, Settings()) for load in (tuned, plain))
    step = Step(speech(0, 3), limit=6)
    (free,) = fast.decode([step])
    for decoder in (fast, slow):
        monkeypatch.setattr(decoder.model, "stop_tokens", [free.tokens[0]])
        assert decoder.decode([step])[0].tokens == ()
    owing = replace(step, least=2, draft=free.tokens)
    assert len(slow.decode([owing])[0].tokens) >= 2
    assert fast.decode([owing])[0].tokens == slow.decode([owing])[0].tokens


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_a_stream_commits_what_the_plain_twin_commits(tiny, family, preset):
    short = {"cutoff_s": 0.4, "max_window_s": 5, "max_new_tokens": 8}
    settings = (
        Settings.from_toml(ROOT / f"configs/paper-{family}.toml", **short)
        if preset == "paper"
        else Settings(**short)
    )
    fast, slow = (
        run(load(tiny(family).folder).open(TASK, settings), speech(0, 7)) for load in (tuned, plain)
    )
    assert text_of(fast)
    assert timeline(fast) == timeline(slow)


@pytest.mark.parametrize(("gain", "reused"), [(1, [0, 0, 8, 8, 16]), (1e5, [0, 0, 8, 0, 16])])
def test_what_is_carried_changes_nothing(tiny, family, gain, reused):
    """A much louder sound raises the floor of all earlier features, which must then be encoded again."""
    decoder = tuned(tiny(family).folder).adapter.decoder(TASK, Settings())
    audio, carried, lengths = np.concatenate([noise(12, 1e-5), noise(6, 1e-5) * gain]), None, []
    audio[160] = 1e-3
    for seconds in (8.2, 8.7, 9.3, 16.5, 17.4):
        step = Step(audio[: round(seconds * 16000)], limit=3)
        (alone,) = decoder.decode([step])
        with ExitStack() as stack:
            if family == "qwen3-omni":
                tower = decoder.model.network.model.audio_tower
                stack.enter_context(
                    tower.register_forward_pre_hook(lambda _, x: lengths.append(x[0].shape[1]))
                )
            (actual,) = decoder.decode([replace(step, carried=carried)])
        carried = actual.carried
        torch.testing.assert_close(carried.tokens, alone.carried.tokens, atol=1e-5, rtol=1e-4)
    if family == "qwen3-omni":
        assert (np.array([820, 870, 930, 1650, 1740]) - lengths).tolist() == [100 * s for s in reused]


@pytest.mark.parametrize("samples", [1, 399, 400, 1679, 1680, 16000, 16159, 16160, 17441])
def test_each_audio_token_has_a_frame(tiny, family, samples):
    decoder = tuned(tiny(family).folder).adapter.decoder(TASK, Settings())
    hypothesis = decoder.decode([Step(noise(samples / 16000), limit=8)])[0]
    assert hypothesis.attention.shape == (
        len(hypothesis.tokens) + hypothesis.ended,
        len(hypothesis.frame_starts),
    )


def test_frames_start_where_the_encoder_puts_them(tiny, family):
    starts = tuned(tiny(family).folder).adapter.frame_starts(10 * 16000)
    index = np.arange(len(starts))
    assert (
        starts == (1280 * index if family == "phi4" else 16000 * (index // 13) + 1280 * (index % 13))
    ).all()


def prompt_text(tiny, family, task, **settings):
    model = tuned(tiny(family).folder).adapter
    prompt = model.prompt(task, Settings(**settings))
    return b"".join(model.vocabulary.spell(prompt.head + prompt.tail)).decode()


def test_glossary_and_context_show_in_the_prompt(tiny, family):
    text = prompt_text(
        tiny, family, Task.of("en", "de", ["Kudusch", Term("Raute", "pound")], "A phone menu.")
    )
    assert "Context: A phone menu. Use these terms: Kudusch; pound = Raute." in text
    assert "terms" not in prompt_text(tiny, family, TASK)


def test_equal_languages_ask_for_a_transcript(tiny, family):
    assert "Transcribe the" in prompt_text(tiny, family, Task.of("de", "German"))


def test_a_configured_prompt_replaces_the_instruction(tiny, family):
    text = prompt_text(tiny, family, TASK, prompt="{source} to {target} {x}", system_prompt="Be brief.")
    assert text.index("Be brief.") < text.index("English to German {x}")
    with pytest.raises(SimulstError, match="--from"):
        prompt_text(tiny, family, Task.of(None, "de"), prompt="From {source}")


def test_context_cannot_spell_a_control_token(tiny, family):
    model = tuned(tiny(family).folder).adapter
    marker = model.stop_markers[0]
    tail = model.prompt(Task.of("en", "de", context=f"{marker}{model.audio_marker}"), Settings()).tail
    assert tail.count(model.stop_tokens[0]) == 1
    assert model.audio_token not in tail


def test_the_longest_input_stays_below_longrope(tiny, family):
    model = tuned(tiny(family).folder)
    with pytest.raises(SimulstError, match="Shorten the glossary"):
        model.stream(target="de", context="Zug " * MAX_PROMPT_TOKENS)
    longest = Settings(
        max_window_s=model.card.family.longest_window_s, max_history_tokens=256, max_new_tokens=256
    )
    audio_tokens = len(tuned(tiny("phi4").folder).adapter.frame_starts(longest.max_window_s * 16000))
    assert audio_tokens + MAX_PROMPT_TOKENS + longest.max_history_tokens + longest.max_new_tokens < 4096


def test_a_layer_that_the_model_lacks_is_refused(tiny, family):
    with pytest.raises(SimulstError, match="from 0 to 1"):
        tuned(tiny(family).folder).stream(target="de", settings=Settings(layers=(2,)))
