"""Time the product's own step, features and encoder included, against the plain transformers recipe.

Speed does not depend on the values of the weights, so they are random: at the published size on a GPU,
and small on a CPU. Random weights say nonsense, so both paths replay a trace of Whisper on a real talk:
the length of each window and of its kept text, its draft, and how many tokens were accepted and generated.
"""

import argparse
import csv
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import torch
from random_models import random_model

from simulst import Settings, load_model, read_audio
from simulst.evaluation.report import peak_memory_bytes
from simulst.models.hardware import Hardware
from simulst.models.reference import PlainTwin
from simulst.samples import to_samples
from simulst.streaming.attention.policy import Trace, Window
from simulst.streaming.attention.rules import common_prefix
from simulst.streaming.request import Hypothesis, Step
from simulst.task import Task

TRACE = Path(__file__).with_name("whisper_trace.csv")
TASK, SETTINGS = Task.of("en", "de"), Settings()
WRONG_TOKEN = 7


class Traced(NamedTuple):
    window_ms: int
    kept: int
    draft: int
    accepted: int
    generated: int
    """The accepted tokens and the stop token included."""

    @classmethod
    def of(cls, trace: Trace) -> "Traced":
        step, answer = trace.step, trace.hypothesis
        accepted, generated = common_prefix(step.draft, answer.tokens), len(answer.tokens) + answer.ended
        return cls(len(step.audio) // to_samples(0.001), len(step.kept), len(step.draft), accepted, generated)

    def step(self, rng: np.random.Generator) -> Step:
        audio = 0.1 * rng.standard_normal(to_samples(self.window_ms / 1000), np.float32)
        return Step(audio, tuple(rng.integers(100, 50_000, self.kept).tolist()), limit=self.generated)

    def with_draft(self, step: Step, answer: Hypothesis) -> Step:
        return replace(
            step, draft=answer.tokens[: self.accepted] + (WRONG_TOKEN,) * (self.draft - self.accepted)
        )


def record(talk: Path) -> None:
    as_speech_llms = Settings(cutoff_s=0.5, doubt_s=0, beams=1, context_s=0, insist_s=0)
    stream, rows = load_model("whisper-small").open(Task.of(None, "en"), as_speech_llms), []
    assert isinstance(stream.policy, Window)
    stream.policy.on_step = lambda trace: rows.append(Traced.of(trace))
    for block in read_audio(talk):
        stream.push(block)
    with TRACE.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([Traced._fields, *rows])


def timed(
    decode: Callable[[Sequence[Step]], list[Hypothesis]], passes: Sequence[Sequence[Step]]
) -> tuple[np.ndarray, list[Hypothesis]]:
    """Milliseconds for each pass. A hypothesis is on the host, so the device has finished by then."""
    times_ms, answers = [], []
    for steps in passes:
        began_s = perf_counter()
        answers += decode(steps)
        times_ms.append(1000 * (perf_counter() - began_s))
    return np.array(times_ms), answers


@contextmanager
def counting_experts(network: Any) -> Iterator[list[float]]:
    """For each layer's pass over a prompt, the share of its experts that is used.

    Random weights could send all tokens to the same few, which would flatter the times.
    """
    shares: list[float] = []

    def count(experts: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        if len(inputs[1]) > 1:
            shares.append(len(inputs[1].unique()) / experts.num_experts)

    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if name.endswith(".experts"):
                hooks.enter_context(module.register_forward_pre_hook(count))
        yield shares


def measure(family: str, streams: int, count: int) -> dict[str, Any]:
    hardware = Hardware.find()
    device, small = hardware.device, hardware.device.type == "cpu"
    dtype = torch.float32 if small else getattr(torch, hardware.precisions[0])
    with TRACE.open() as file:
        trace = [Traced(*map(int, row)) for row in list(csv.reader(file))[1:]][:count]
    rng = np.random.default_rng(0)
    steps = [traced.step(rng) for traced in trace]

    plain = PlainTwin(random_model(family, small, device, dtype)).decoder(TASK, SETTINGS)
    plain.decode(steps[:1])
    plain_ms, expected = timed(plain.decode, [[step] for step in steps])
    del plain  # a GPU has no room for both, and the seed gives the same weights again
    if not small:
        torch.cuda.reset_peak_memory_stats()

    model = random_model(family, small, device, dtype)
    began_s = perf_counter()
    model.tune()
    tuned = model.decoder(TASK, SETTINGS)
    tuned.decode(steps[:1])
    warm_up_s = perf_counter() - began_s
    with counting_experts(model.network) as expert_shares:
        _, answers = timed(tuned.decode, [[step] for step in steps])
    steps = list(map(Traced.with_draft, trace, steps, answers))
    # Each stream is at another point of the talk.
    passes = [[steps[(first + 7 * n) % len(steps)] for n in range(streams)] for first in range(len(steps))]
    tuned_ms, _ = timed(tuned.decode, passes)

    same = [(a, b) for a, b in zip(answers, expected, strict=True) if a.tokens == b.tokens]
    return {
        "family": family,
        "device": "cpu" if small else torch.cuda.get_device_name(device),
        "parameters": sum(
            weight.numel()
            for weight in random_model(family, small, torch.device("meta"), dtype).network.parameters()
        ),
        "streams": streams,
        "steps": len(steps),
        "speedup": round(streams * np.median(plain_ms) / np.median(tuned_ms), 2),
        "median_ms": round(np.median(tuned_ms), 1),
        "p95_ms": round(np.percentile(tuned_ms, 95), 1),
        "plain_median_ms": round(np.median(plain_ms), 1),
        "peak_gb": round((peak_memory_bytes() if small else torch.cuda.max_memory_reserved()) / 1e9, 2),
        "warm_up_s": round(warm_up_s, 1),
        "experts_used": round(np.mean(expert_shares), 2) if expert_shares else None,
        "steps_with_equal_tokens": len(same),
        "largest_attention_error": max(
            (float(np.abs(a.attention - b.attention).max()) for a, b in same), default=None
        ),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", choices=["phi4", "qwen3-omni", "whisper"], default="phi4")
    parser.add_argument(
        "--streams", type=int, default=1, help="stepped in each pass; the twin takes them in turn"
    )
    parser.add_argument("--steps", type=int, default=40, help="how much of the trace to replay")
    parser.add_argument("--json", action="store_true", help="print one object and nothing else")
    parser.add_argument("--record", type=Path, metavar="TALK", help="write a new trace instead")
    arguments = parser.parse_args()
    if arguments.record:
        record(arguments.record)
        return
    result = measure(arguments.family, arguments.streams, arguments.steps)
    print(
        json.dumps(result)
        if arguments.json
        else "\n".join(f"{key}: {value}" for key, value in result.items())
    )


if __name__ == "__main__":
    main()
