"""Time the product's own step, features and encoder included, against the plain transformers recipe.

Speed does not depend on the values of the weights, so they are random: at the published size on a GPU,
and narrow otherwise. Random weights say nonsense, so both replay a trace of a real talk under the default
settings: the length of each window and prefix, its draft, and how many tokens were accepted and generated.
Prints one JSON object for each family and number of streams.
"""

import argparse
import gc
import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from random_models import Size, random_model
from step_traces import TracedStep, read_trace, requests_for

from simulst.decoding.decoder import Decoder
from simulst.models import registry
from simulst.models.hardware import Hardware
from simulst.models.reference import reference_runner
from simulst.models.runner import AttentionRunner
from simulst.settings import Settings
from simulst.streaming.request import DecodeRequest, Hypothesis
from simulst.streaming.scheduler import Scheduler, Work
from simulst.task import Task

TASK = Task.of("en", "de")
CARDS = {"phi4": "phi4", "qwen3-omni": "qwen3-omni", "whisper": "whisper-large-v3"}
STREAMS_APART = 7  # steps of the trace
Figures = dict[str, Any]


class Replay:
    """Streams that step together through the scheduler. Each round of steps is timed, or counted."""

    def __init__(self, streams: Sequence[Sequence[DecodeRequest]], simulated: Any = None) -> None:
        scheduler, self.answers, self.rounds = Scheduler(), list[Hypothesis](), list[Counter[str]]()
        tickets = [scheduler.submit(self._ask(requests)) for requests in streams]
        passes = patch.object(Decoder, "forward", autospec=True, side_effect=Decoder.forward)
        with passes if simulated else nullcontext() as forward:
            while not all(ticket.is_done for ticket in tickets):
                before = self._counts(simulated, forward)
                scheduler.step()  # its answers are on the host, so the device has finished
                self.rounds.append(self._counts(simulated, forward) - before)
                if errors := [ticket.error for ticket in tickets if ticket.error]:
                    raise errors[0]

    def of(self, measure: str) -> np.ndarray:
        return np.array([each[measure] for each in self.rounds]) / (1000 if measure == "us" else 1)

    @property
    def ms(self) -> np.ndarray:
        return self.of("us")

    def _ask(self, requests: Sequence[DecodeRequest]) -> Work[None]:
        for request in requests:
            self.answers.append((yield request))

    @staticmethod
    def _counts(simulated: Any, forward: Any) -> Counter[str]:
        if not simulated:
            return Counter(us=round(1e6 * perf_counter()))
        return simulated.counts + Counter(passes=forward.call_count, shapes=len(simulated.shapes))


class Bench:
    """One family. The plain recipe goes first, because optimising changes the model in place."""

    runner: AttentionRunner[Any]

    def __init__(self, family: str, depth: int | None, steps: int | None, simulated: Any) -> None:
        hardware = Hardware.find()
        self._on_gpu, self._simulated = hardware.device.type == "cuda", simulated
        self.precision = hardware.precisions[0] if self._on_gpu else "float32"
        self.settings = registry.CATALOGUE[CARDS[family]].family.resolve(Settings())
        self.trace = read_trace(family)[:steps]
        size = Size(narrow=bool(simulated) or not self._on_gpu, depth=depth)
        self.model = random_model(family, size, hardware.device, getattr(torch, self.precision))

    def one_stream(self) -> Figures:
        figures: Figures = {"parameters": sum(weight.numel() for weight in self.model.network.parameters())}
        reference = reference_runner(self.model, self.precision)
        requests = requests_for(self.trace, reference.open(TASK, self.settings))
        figures["experts_used"] = _share_of_experts(self.model.network, requests[len(requests) // 2])
        plain = Replay([requests], self._simulated)
        del reference, requests
        _forget_peak()

        began_s = perf_counter()
        self.runner = self.model.optimize_for_inference(self.precision)
        cold_requests = self._drafted(plain.answers)
        warm_up_s = perf_counter() - began_s
        cold = Replay([cold_requests], self._simulated)
        # In 16 bits the two round differently, so only a second run has drafts that are right as traced.
        self.requests = self._drafted(cold.answers)
        warm = Replay([self.requests], self._simulated)
        figures["graphs"] = self.runner.executor.n_graphs
        if self._simulated:
            return figures | _counted(warm, cold) | {"plain_launches": np.median(plain.of("launch"))}
        eager = Replay([self._drafted(cold.answers, cuda_graphs=False)[: len(self.trace) // 4 + 1]])
        return figures | {
            "speedup": np.median(plain.ms) / np.median(warm.ms),
            "plain_median_ms": np.median(plain.ms),
            **_timed(warm),
            "cold_median_ms": np.median(cold.ms),
            "cold_max_ms": cold.ms.max(),
            "slowdown_without_graphs": eager.ms.sum() / warm.ms[: len(eager.ms)].sum(),
            "longest_window_ms": self._longest_window(1),
            "warm_up_s": warm_up_s,
            "peak_gb": self._peak_gb(),
            "against_plain": _difference(warm.answers, plain.answers),
            "against_eager": _difference(warm.answers, eager.answers),
        }

    def many_streams(self, count: int, rounds: int) -> Figures:
        """Each stream is at another point of the talk. The first round, which joins it there, is left out."""
        began_s = perf_counter()
        self.runner.reserve(TASK, self.settings, count)
        warm_up_s = perf_counter() - began_s
        replay = Replay([self._stream(STREAMS_APART * n, 1 + rounds) for n in range(count)], self._simulated)
        del replay.rounds[0]
        figures: Figures = {"batch_size": self.runner.max_batch_size, "graphs": self.runner.executor.n_graphs}
        if self._simulated:
            in_step = Replay([self._stream(0, len(self.trace)) for _ in range(count)], self._simulated)
            return figures | _counted(replay, replay) | {"launches_in_step": np.median(in_step.of("launch"))}
        figures |= {**_timed(replay), "warm_up_s": warm_up_s, "peak_gb": self._peak_gb()}
        return figures | {"longest_window_ms": self._longest_window(count)}

    def long_stream(self, minutes: float) -> Figures:
        """The trace again and again. The first and the last tenth are compared."""
        requests, figures = self._stream(0, round(60 * minutes / self.settings.chunk_s)), {}
        tenth = len(requests) // 10
        for name, part in (
            ("first", requests[:tenth]),
            ("middle", requests[tenth:-tenth]),
            ("last", requests[-tenth:]),
        ):
            figures[name] = _timed(Replay([part])) | {"peak_gb": self._peak_gb()}
        return {"minutes": minutes, **figures}

    def _drafted(self, answers: Sequence[Hypothesis], **settings: Any) -> list[DecodeRequest]:
        session = self.runner.open(TASK, replace(self.settings, **settings))
        return list(map(TracedStep.with_draft, self.trace, requests_for(self.trace, session), answers))

    def _stream(self, first: int, steps: int) -> list[DecodeRequest]:
        session = self.runner.open(TASK, self.settings)
        return [replace(each, session=session) for each in islice(cycle(self.requests), first, first + steps)]

    def _longest_window(self, streams: int) -> float:
        """A round in which each stream's window has just reached its cap, with a full prefix and no draft."""
        cap_ms, prefix = round(1000 * self.settings.max_window_s), self.settings.max_history_tokens
        trace = [TracedStep(cap_ms - 1000, prefix - 3, 0, 0, 1), TracedStep(cap_ms, prefix, 0, 0, 6)]
        return Replay(
            [requests_for(trace, self.runner.open(TASK, self.settings)) for _ in range(streams)]
        ).ms[1]

    def _peak_gb(self) -> float | None:
        """What torch has reserved at most, and what CUDA itself takes beside that."""
        if not self._on_gpu:
            return None
        free, total = torch.cuda.mem_get_info()
        return (torch.cuda.max_memory_reserved() + total - free - torch.cuda.memory_reserved()) / 1e9


def _timed(replay: Replay) -> Figures:
    return {"median_ms": np.median(replay.ms), "max_ms": replay.ms.max()}


def _counted(replay: Replay, first: Replay) -> Figures:
    """`first` is the run that followed the warm-up."""
    return {
        "passes": np.median(replay.of("passes")),
        "launches": np.median(replay.of("launch")),
        "max_launches": replay.of("launch").max(),
        "max_syncs_beyond_passes": (replay.of("sync") + replay.of("upload") - replay.of("passes")).max(),
        "math_attention": first.of("attention:math").sum(),
        "new_shapes": first.of("shapes").sum(),
    }


def _difference(ours: Sequence[Hypothesis], others: Sequence[Hypothesis]) -> Figures:
    """In 16 bits, random weights often have two tokens tie, and the rest of the step then differs."""
    same = [(a, b) for a, b in zip(ours, others, strict=False) if a.tokens == b.tokens]
    errors = (np.linalg.norm(a.attention - b.attention) / np.linalg.norm(b.attention) for a, b in same)
    return {"steps": len(others), "equal_tokens": len(same), "attention_error": max(errors, default=None)}


def _share_of_experts(network: Any, request: DecodeRequest) -> float | None:
    """How many a prefill uses. Random weights could send all tokens to the same few, and flatter the times.

    This step also warms up the plain recipe.
    """
    shares: list[float] = []

    def count(experts: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        if len(inputs[1]) > 1:
            shares.append(len(inputs[1].unique()) / experts.num_experts)

    with ExitStack() as hooks:
        for name, module in network.named_modules():
            if name.endswith(".experts"):
                hooks.enter_context(module.register_forward_pre_hook(count))
        request.runner.decode([request])
    return float(np.mean(shares)) if shares else None


def _forget_peak() -> None:
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def measure(family: str, arguments: argparse.Namespace, simulated: Any) -> Iterator[Figures]:
    bench = Bench(family, arguments.depth, arguments.steps, simulated)
    yield {"streams": 1, "dtype": bench.precision, **bench.one_stream()}
    if arguments.minutes:
        yield bench.long_stream(arguments.minutes)
    for count in sorted(set(arguments.streams) - {1}):
        yield {"streams": count, **bench.many_streams(count, arguments.rounds)}


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    return float(f"{value:.4g}") if isinstance(value, float | np.floating) else value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", nargs="+", choices=CARDS, default=list(CARDS))
    parser.add_argument("--streams", nargs="+", type=int, default=[1], help="how many step together")
    parser.add_argument("--steps", type=int, help="how much of the trace to replay; by default all")
    parser.add_argument("--rounds", type=int, default=10, help="steps of each stream when there are many")
    parser.add_argument("--minutes", type=float, help="also replay one stream for this long")
    parser.add_argument("--depth", type=int, help="fewer layers, for a quick trial")
    parser.add_argument("--simulate", choices=["t4", "a100", "h100"], help="count on a simulated card")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        simulated = None
        if arguments.simulate:
            sys.path.append(str(Path(__file__).parents[1]))  # the tests are not installed
            from tests.support.simulated_cuda import CARDS as SIMULATED_CARDS
            from tests.support.simulated_cuda import SimulatedCuda

            simulated = stack.enter_context(SimulatedCuda(*SIMULATED_CARDS[arguments.simulate]))
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu"
        for family in arguments.family:
            for figures in measure(family, arguments, simulated):
                print(json.dumps({"family": family, "device": device, **_rounded(figures)}), flush=True)
            _forget_peak()


if __name__ == "__main__":
    main()
