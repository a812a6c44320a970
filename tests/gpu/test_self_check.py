"""Graphs that go wrong cost speed, not words."""

import pytest
import torch

from simulst import load_model
from simulst.decoding.kv_cache import KVCache
from simulst.decoding.logits import LogitsHead
from tests.support.loaders import assert_same, optimized
from tests.support.talks import one_talk


def wrong_queries(monkeypatch):
    log = KVCache.log_queries

    def spoiled(self, layers, layout, queries):
        log(
            self, layers, layout, queries * torch.nan if torch.cuda.is_current_stream_capturing() else queries
        )

    monkeypatch.setattr(KVCache, "log_queries", spoiled)


def baked_in_inputs(monkeypatch):
    compute, first = LogitsHead._compute, {}

    def spoiled(self, places, **constants):
        if not torch.cuda.is_current_stream_capturing():
            first.setdefault(places.shape, places.clone())
            return compute(self, places, **constants)
        return compute(self, first[places.shape], **constants)

    monkeypatch.setattr(LogitsHead, "_compute", spoiled)


def syncing(when):
    def spoil(monkeypatch):
        layout = KVCache.layout

        def spoiled(self, indices, is_seen):
            if when():
                indices.sum().item()
            return layout(self, indices, is_seen)

        monkeypatch.setattr(KVCache, "layout", spoiled)

    return spoil


@pytest.mark.parametrize(
    ("family", "spoil", "cause"),
    [
        ("whisper", wrong_queries, "differs from the eager pass"),
        ("phi4", baked_in_inputs, "differs from the eager pass"),
        ("qwen3-omni", syncing(lambda: True), "synchronizing"),
        ("phi4", syncing(lambda: torch.cuda.is_current_stream_capturing()), "captur"),
    ],
    ids=["wrong queries", "baked-in inputs", "a sync", "a failed capture"],
)
def test_a_spoiled_graph_gives_one_warning_and_the_right_text(
    card, tiny, family, spoil, cause, monkeypatch, caplog
):
    expected = one_talk(optimized(tiny(family).folder))
    spoil(monkeypatch)
    with card:
        model = load_model(tiny(family).folder, device="cuda", dtype="float32")
        actual = one_talk(model)
        one_talk(model, max_window_s=10)  # larger caches are not an occasion to try again
    (warning,) = caplog.messages
    assert "CUDA graphs failed" in warning
    assert cause in warning
    assert model.runner.executor.n_graphs == 0
    for pair in zip(actual, expected, strict=True):
        assert_same(*pair, atol=2e-5)
