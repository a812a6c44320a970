"""Several targets in the Python API."""

import pytest

from simulst import Settings, load_model
from simulst.task import Task
from tests.support.loaders import optimized
from tests.support.sounds import ENGLISH_SAMPLE, decoded, run, speech, timeline


@pytest.fixture(scope="module")
def model(whisper_name, t5):
    return load_model(whisper_name, translator=t5, device="cpu", dtype="float32")


def by_language(commits):
    languages = dict.fromkeys(commit.language for commit in commits)
    return {tag: timeline(commit for commit in commits if commit.language == tag) for tag in languages}


def test_each_target_reads_as_it_does_alone_and_the_speech_is_recognised_once(model, monkeypatch):
    audio, decode, heard = decoded(ENGLISH_SAMPLE)[: 6 * 16000], model.runner.decode, []
    monkeypatch.setattr(model.runner, "decode", lambda requests: heard.extend(requests) or decode(requests))
    together = by_language(run(model.stream(source="en", target=["de", "fr", "source"]), audio))
    calls = len(heard)
    assert set(together) == {"en", "de", "fr"}
    for language, expected in together.items():
        assert timeline(run(model.stream(source="en", target=language), audio)) == expected
    assert len(heard) == 4 * calls


def test_commits_name_the_language_that_was_detected(model):
    stream = model.stream(target="source,de")
    commits = run(stream, speech(0, 3.2))
    assert {(commit.language, commit.spoken) for commit in commits} == {("source", "it"), ("de", "it")}
    assert "numero" in "".join(commit.text for commit in commits if commit.language == "source")
    assert list(stream.drafts) == ["source", "de"]


@pytest.mark.parametrize("family", ["phi4", "qwen3-omni"])
def test_a_speech_llm_writes_several_languages_as_it_does_each(tiny, family):
    model, settings = optimized(tiny(family).folder), Settings(max_window_s=6, max_new_tokens=8, cutoff_s=0.4)
    tasks = Task.each("en", "de,fr")
    together = by_language(run(model.open(tasks, settings), speech(0, 4)))
    assert together == {
        task.target.tag: timeline(run(model.open([task], settings), speech(0, 4))) for task in tasks
    }
