import pytest
import torch

from simulst.models.speech_llm.experts import SparseExperts
from tests.support.loaders import as_loaded


@pytest.mark.parametrize("way", ["_grouped", "_gathered", "_dense"])
@pytest.mark.parametrize("normalises", [True, False])
@pytest.mark.parametrize("tokens", [1, 7])
def test_each_way_of_running_the_experts_equals_transformers(tiny, way, normalises, tokens):
    block = as_loaded(tiny("qwen3-omni").folder).network.get_decoder().layers[0].mlp
    block.gate.norm_topk_prob = normalises
    experts, x = SparseExperts(block), torch.randn(tokens, 32, generator=torch.Generator().manual_seed(0))
    experts._grouped = getattr(experts, way)
    torch.testing.assert_close(experts(x), block(x[None])[0])
