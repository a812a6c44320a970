import os

import pytest
import torch

from simulst.models.whisper import padding
from simulst.models.whisper.compact_cache import AudioKV
from simulst.models.whisper.padding import fold_padding, stand_in
from tests.support.loaders import as_loaded


def test_folding_is_exact_when_the_padding_keys_repeat():
    torch.manual_seed(0)
    keys = torch.randn(2, 5, 8).repeat_interleave(torch.tensor([100, 200, 300, 400, 500]), dim=1)
    values, query = torch.randn(2, 1500, 8), torch.randn(2, 3, 8)
    folded = fold_padding(AudioKV(keys, values, torch.zeros(2, 1, 1500)), first=0)
    attend = torch.nn.functional.scaled_dot_product_attention
    torch.testing.assert_close(
        attend(query, folded.keys, folded.values, folded.bias), attend(query, keys, values)
    )


@pytest.fixture
def model(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path))
    return as_loaded(tiny("whisper").folder)


def test_the_next_start_reads_what_the_first_computed(model, monkeypatch):
    computed = stand_in(model.network, model.mels)
    monkeypatch.setattr(padding, "fold_padding", None)
    torch.testing.assert_close(stand_in(model.network, model.mels), computed, atol=0, rtol=0)


def test_other_weights_get_their_own(model):
    before = stand_in(model.network, model.mels)
    model.network.decoder.layers[-1].encoder_attn.kv_proj.weight[-1, 0] += 0.1
    assert not torch.equal(stand_in(model.network, model.mels)[-1].values, before[-1].values)


def test_a_damaged_or_unwritable_cache_does_no_harm(model, tmp_path):
    expected = stand_in(model.network, model.mels)
    (path,) = tmp_path.glob("simulst/*")
    size = path.stat().st_size
    os.truncate(path, size // 2)
    torch.testing.assert_close(stand_in(model.network, model.mels), expected)
    assert path.stat().st_size == size

    path.parent.rename(tmp_path / "moved")
    path.parent.touch()
    torch.testing.assert_close(stand_in(model.network, model.mels), expected)
