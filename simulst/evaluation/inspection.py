"""Look inside one step of a stream."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from simulst.errors import SimulstError
from simulst.models.adapter import AttentionModel
from simulst.samples import SAMPLE_RATE, Samples, to_seconds
from simulst.settings import Settings
from simulst.streaming.attention.policy import Trace, Window
from simulst.streaming.stream import ChunkedStream
from simulst.task import Task

if TYPE_CHECKING:
    from simulst.api import Model


def step_at(stream: ChunkedStream, blocks: Iterable[Samples], seconds: float) -> Trace:
    """The first step whose window reaches `seconds`. Only that minute and the one before are translated."""
    found: list[Trace] = []
    unheard = 60 * SAMPLE_RATE * max(0, seconds // 60 - 1)

    def watch(trace: Trace) -> None:
        if to_seconds(trace.window_start + len(trace.step.audio)) >= seconds and trace.alignment.tokens:
            found.append(trace)

    assert isinstance(stream.policy, Window)
    stream.policy.on_step = watch
    for block in blocks:
        if skipped := int(min(unheard, len(block))):
            stream.skip(skipped)
            unheard -= skipped
        stream.push(block[skipped:])
        if found:
            return found[0]
    stream.finish()
    if not found:
        raise SimulstError(
            f"There is no speech after {seconds:g} s in these {stream.audio_time:.1f} s. Lower --at."
        )
    return found[0]


def attention_by(
    part: Literal["layer", "head"], model: "Model", task: Task, settings: Settings, trace: Trace
) -> dict[str, NDArray[np.float32]]:
    """The same step's attention from each layer, or from each head of the chosen layers."""
    assert isinstance(model.adapter, AttentionModel)
    settings = model.card.family.complete(settings)
    layers, heads = model.adapter.decoder_shape
    if part == "layer":
        variants = [replace(settings, layers=(layer,)) for layer in range(layers)]
    else:
        variants = [replace(settings, heads=(head,)) for head in range(heads)]
    return {
        f"{part} {number}": model.adapter.decoder(task, variant).decode([trace.step])[0].attention
        for number, variant in enumerate(variants)
    }
