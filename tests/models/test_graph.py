"""What a GPU needs of the SpeechLLMs' pass, as far as a CPU can check it."""

import json
import subprocess
import sys

import pytest
import torch

from simulst import Settings, load_model
from simulst.streaming.request import Step
from simulst.task import Task
from tests.support.sounds import ROOT, speech

pytestmark = pytest.mark.parametrize("family", ["phi4", "qwen3-omni"])


def test_a_pass_compiles_as_one_graph_that_serves_later_steps(tiny, family, monkeypatch):
    model = load_model(tiny(family).folder, device="cpu", dtype="bfloat16")
    decoder, graphs = model.adapter.decoder(Task.of("en", "de"), Settings()), []
    steps = [Step(speech(0, seconds), (300,) * seconds, draft=(7, 8), limit=4) for seconds in (2, 3, 5)]
    expected = [decoder.decode([step])[0] for step in steps]

    def keep(graph, _inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(decoder.decoder_pass, backend=keep, fullgraph=True, dynamic=True)
    monkeypatch.setattr(decoder, "decoder_pass", compiled)
    for step, eager in zip(steps, expected, strict=True):
        (graphed,) = decoder.decode([step])
        assert graphed.tokens == eager.tokens
        assert (graphed.attention == eager.attention).all()
        assert len(graphs) == 2  # for many tokens, and for one


def test_the_step_benchmark_prints_one_object(family):
    command = [
        ROOT / "scripts/benchmark_step.py",
        "--family",
        family,
        "--streams",
        "2",
        "--steps",
        "2",
        "--json",
    ]
    result = json.loads(subprocess.check_output([sys.executable, *command]))
    assert result.keys() > {"speedup", "median_ms", "p95_ms", "peak_gb"}
    assert result["steps_with_equal_tokens"] == 2
    assert (result["experts_used"] or 0) > 0.2 or family == "phi4"
