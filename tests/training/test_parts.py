import subprocess
import sys
from itertools import groupby, product

import numpy as np
import pytest
import soundfile
import torch

from simulst.evaluation.manifest import read_manifest
from simulst.models.mocha.pieces import END, Pieces
from simulst.training import ctc
from simulst.training.batches import Batch
from simulst.training.objective import Objective
from simulst.training.recipe import Recipe
from simulst.typed_toml import read_toml
from tests.support.sounds import ROOT, tone


def paths_spelling(tokens, frames):
    for path in product(range(3), repeat=frames):
        if [label for label, _ in groupby(path) if label] == tokens:
            yield path


@pytest.mark.parametrize("tokens", [[1, 2], [1, 1], [2], [1, 2, 2]])
def test_ctc_equals_a_sum_over_all_paths(tokens):
    logits = torch.randn(1, 7, 3, generator=torch.Generator().manual_seed(len(tokens)), requires_grad=True)
    scores = logits.log_softmax(-1)
    lengths, padded = torch.tensor([6]), torch.tensor([[*tokens, 0]])
    paths = list(paths_spelling(tokens, 6))
    totals = torch.stack([scores[0, range(6), path].sum() for path in paths])
    actual, expected = ctc.loss_per_token(scores, lengths, padded), -totals.logsumexp(0) / len(tokens)
    torch.testing.assert_close(actual, expected)

    best = paths[totals.argmax()]
    firsts = [frame for frame, label in enumerate(best) if label and (not frame or best[frame - 1] != label)]
    assert ctc.first_frames(scores, lengths, padded).tolist() == [[*firsts, -1]]


def test_more_tokens_than_frames_teach_nothing():
    scores, lengths, tokens = (
        torch.zeros(1, 2, 3, requires_grad=True),
        torch.tensor([2]),
        torch.tensor([[1, 2, 1]]),
    )
    assert not torch.autograd.grad(ctc.loss_per_token(scores, lengths, tokens), scores)[0].any()
    assert ctc.first_frames(scores, lengths, tokens).tolist() == [[-1, -1, -1]]


@pytest.mark.parametrize("size", [0, 50])
@pytest.mark.parametrize("text", ["Der Zug fährt um 10:30 ab.", "列车十点出发。", "Ｆｕｌｌ <s> width"])
def test_pieces_spell_what_they_encode(text, size):
    pieces = Pieces.learn([text, ""], size)
    assert b"".join(pieces.token_bytes(pieces.sentence(text))).decode().strip() == text


@pytest.mark.parametrize("name", ["small", "paper", "large"])
def test_each_shipped_recipe_takes_a_step(name):
    recipe = read_toml(Recipe, ROOT / f"configs/mocha-{name}.toml")
    objective, tokens = Objective(recipe, 8, torch.float32), torch.tensor([[3, 4, END]])
    mels = torch.randn(1, 128, recipe.model.mels)
    loss, _ = objective(Batch(mels, torch.tensor([16]), torch.tensor([0]), tokens, tokens))
    loss.backward()
    assert 0 < objective.network.attention.stop.key.weight.grad.norm() < np.inf
    assert (recipe == Recipe()) == (name == "small")


def prepared(folder, *arguments):
    command = [sys.executable, ROOT / "scripts/prepare_corpus.py", *arguments, "-o", "out.tsv"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return [
        (s.audio.exists(), s.offset_s, round(s.duration_s), s.source, s.target)
        for s in read_manifest(folder / "out.tsv")
    ]


def test_public_corpora_become_manifests(tmp_path):
    files = {
        "train/txt/train.yaml": "- {duration: 1.0, offset: 0.5, speaker_id: spk.1, wav: ted_1.wav}\n",
        "train/txt/train.en": "Thank you.\n",
        "train/txt/train.de": "Danke.\n",
        "covost.tsv": 'path\tsentence\ttranslation\tclient_id\na.mp3\t"Hi," I said.\t„Hallo“\t7\n'
        "empty.mp3\tx\ty\t7\n",
        "clips/empty.mp3": "",
        "libri/19/198/19-198.trans.txt": "19-198-0000 CHAPTER ONE\n",
    }
    for name in [*files, "train/wav/ted_1.wav", "clips/a.mp3", "libri/19/198/19-198-0000.flac"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if name in files:
            (tmp_path / name).write_text(files[name], "utf-8")
        else:
            soundfile.write(tmp_path / name, tone(2), 16000)
    assert prepared(tmp_path, "mustc", "train/txt/train.yaml") == [(True, 0.5, 1, "Thank you.", "Danke.")]
    assert prepared(tmp_path, "covost", "covost.tsv") == [(True, 0, 2, '"Hi," I said.', "„Hallo“")]
    assert prepared(tmp_path, "librispeech", "libri") == [(True, 0, 2, "chapter one", "chapter one")]
