"""Streams of requests for the tiny random checkpoints, which need no audio file."""

import numpy as np

from simulst.streaming.request import DecodeRequest
from simulst.streaming.scheduler import Scheduler
from simulst.task import Task
from tests.support.loaders import open_session
from tests.support.sounds import noise

FAMILIES = ["phi4", "qwen3-omni", "whisper"]
SMALL = {"max_window_s": 9, "max_history_tokens": 16, "max_new_tokens": 8, "cutoff_s": 0.4}
TASKS = [Task.of("it", "en"), Task.of("de", "de", ["Zug"]), Task.of(None, "en")]


def talk(session, seed=0, seconds=(0.6, 3.1, 6.3, 7.5, 8.4, 2.2)):
    """Work whose window grows or is cut, with a prefix and a partly wrong draft. Returns the answers."""
    audio = noise(9, seed=seed) * np.linspace(0.2, 2, 144_000, dtype=np.float32)
    answers, prefix, draft = [], (), ()
    for number, length_s in enumerate(seconds):
        is_cut = length_s < max(seconds[: number + 1])
        window = (audio[::-1].copy() if is_cut else audio)[: round(length_s * 16000)]
        answers.append((yield DecodeRequest(session, window, prefix, draft, 6, number % 2, not prefix)))
        prefix, draft = (*prefix, *answers[-1].tokens[:2]), (*answers[-1].tokens[2:4], 300)
    return answers


def answers(*works):
    scheduler = Scheduler()
    return [scheduler.complete(ticket) for ticket in [scheduler.submit(work) for work in works]]


def one_talk(model, **settings):
    return answers(talk(open_session(model, TASKS[2], **SMALL | settings)))[0]


def mixed_talks(model, **settings):
    """Of different tasks, settings and lengths, so that streams leave the batch and change rows."""
    variants = [{}, {"layers": (1,), "beams": 1}, {"repetition_penalty": 1.3}, {}, {"heads": (0, 3)}]
    lengths = [(2, 6.5), (6.1, 7, 8), (0.3, 1, 2, 3), (8.9,), (6.2, 6.9, 7.4, 8.3, 1.5)]
    return [
        talk(open_session(model, TASKS[n % 3], **SMALL | variant | settings), n, seconds)
        for n, (variant, seconds) in enumerate(zip(variants, lengths, strict=True))
    ]
