import json
import os
import shutil
import subprocess
import sys

import jiwer
import pytest
from safetensors.torch import load_file

import simulst as api
from simulst.training.state import TrainingState
from tests.support import beeps
from tests.support.command import assert_refused, free_port, simulst, start, wait_for

UNGATED = ("--to", "de", "--set", "voice_gate=false")  # beeps are no speech


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("beeps")
    beeps.write_talk(folder / "train.tsv", 100, seed=0)
    beeps.write_talk(folder / "dev.tsv", 10, seed=1)
    for steps in (12, 160, 10**6):
        (folder / f"{steps}.toml").write_text(f"{beeps.RECIPE}steps = {steps}\n")
    return folder


def training(corpus, output, steps=160):
    sets = ("--train", corpus / "train.tsv", "--dev", corpus / "dev.tsv")
    return ("train", *sets, "--config", corpus / f"{steps}.toml", "--from", "en", "--to", "de", "-o", output)


@pytest.fixture(scope="module")
def runs(corpus):
    """The same run twice at once: one left alone, and one killed halfway and started again."""
    with start(*training(corpus, corpus / "whole")) as whole:
        with start(*training(corpus, corpus / "killed")) as killed:
            wait_for((corpus / "killed/training/state.safetensors").exists)
            killed.kill()
        resumed = simulst(*training(corpus, corpus / "killed"))
        assert whole.wait() == 0, whole.stderr.read()
    return corpus / "whole", corpus / "killed", resumed


@pytest.fixture
def model(runs):
    return runs[0]


def test_it_learns_and_streams_an_unseen_talk(model, tmp_path):
    reference = beeps.write_talk(tmp_path / "talk.tsv", 30, seed=2)
    done = simulst(
        "translate", tmp_path / "talk.wav", "--model", model, *UNGATED, "-o", tmp_path / "talk.jsonl"
    )
    assert jiwer.wer(reference, done.stdout.strip()) < 0.1
    events = [json.loads(line) for line in (tmp_path / "talk.jsonl").read_text().splitlines()]
    assert len(events) > 30
    assert all(0 <= event["audio_time"] - event["start"] < 2 for event in events)
    assert {"curves.png", "alignment.png"} < {path.name for path in model.iterdir()}


def test_a_killed_run_resumes_exactly(runs):
    whole, killed, resumed = runs
    assert "Resuming after step 80" in resumed.stderr
    expected, actual = (load_file(folder / "training/state.safetensors") for folder in (whole, killed))
    assert actual.keys() == expected.keys()
    assert all(actual[name].equal(expected[name]) for name in expected)


def test_two_processes_train_together(corpus, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [
        sys.executable,
        *launch,
        f"--master-port={free_port()}",
        "-m",
        "simulst",
        *training(corpus, tmp_path, 12),
    ]
    subprocess.run(
        command, check=True, capture_output=True, timeout=100, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    position = TrainingState.read(tmp_path / "training/state.safetensors").position
    assert (position.steps, position.batches, position.progress) == (12, 24, 1)


def test_minutes_take_the_place_of_steps(corpus, tmp_path):
    assert simulst(*training(corpus, tmp_path, 10**6), "--max-minutes", 0.12).returncode == 0
    position = TrainingState.read(tmp_path / "training/state.safetensors").position
    assert position.progress == 1
    assert position.steps < 10**6


def test_a_folder_with_other_contents_is_left_alone(corpus, model, tmp_path):
    (tmp_path / "model.safetensors").write_text("mine")
    assert_refused(simulst(*training(corpus, tmp_path)), "holds other files")
    assert_refused(simulst(*training(corpus, model, 12)), "another steps")
    assert (tmp_path / "model.safetensors").read_text() == "mine"


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("[model]\nwdith = 8", "Did you mean width"),
        ("model = 3", "a table"),
        ("[training]\nlongest_s = 1\nsteps = 0", "steps"),
    ],
)
def test_a_bad_recipe_is_refused(corpus, tmp_path, recipe, cause):
    (tmp_path / "recipe.toml").write_text(recipe)
    assert_refused(
        simulst(*training(corpus, tmp_path / "model"), "--config", tmp_path / "recipe.toml"), cause
    )


def test_a_model_refuses_what_it_was_not_trained_for(model):
    loaded = api.load_model(model)
    for options, cause in [
        ({"target": "fr"}, "cannot translate"),
        ({"source": "en", "target": "en"}, "cannot transcribe"),
        ({"target": "de", "glossary": ["Zug"]}, "no glossary"),
        ({"target": "de", "settings": api.Settings(cutoff_s=1)}, "no cutoff_s"),
    ]:
        with pytest.raises(api.SimulstError, match=cause):
            loaded.stream(**options)


def test_a_checkpoint_from_a_later_release_is_refused(model, tmp_path):
    config = shutil.copytree(model, tmp_path / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format": 2}))
    with pytest.raises(api.SimulstError, match="newer than this simulst"):
        api.load_model(config.parent)
