"""Pictures of a run: its loss curves, and an alignment."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

_LOSSES = ("decoder", "source_ctc", "target_ctc", "synchrony", "quantity")


def curves(history: Sequence[Mapping[str, float]]) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    losses, scores = figure.subplots(1, 2)
    for axes, names, marker in ((losses, _LOSSES, ""), (scores, ("dev_chrf", "dev_bleu"), "o")):
        for name in names:
            if entries := [entry for entry in history if name in entry]:
                axes.plot([e["step"] for e in entries], [e[name] for e in entries], marker=marker, label=name)
        axes.set(xlabel="Step")
        axes.grid(alpha=0.3)
        axes.legend()
    losses.set(title="Training losses for one token", yscale="log", ylim=(1e-3, 20))
    scores.set(title="Dev set, hard decoding", ylim=(0, 102))
    return figure


def alignment(names: Sequence[str], alpha: np.ndarray, stops: Sequence[int], frame_s: float) -> Figure:
    figure = Figure(figsize=(8, min(20, 1.5 + 0.25 * len(names))), layout="constrained")
    axes = figure.subplots()
    seconds = frame_s * np.arange(alpha.shape[1] + 1)
    mesh = axes.pcolormesh(seconds, np.arange(len(names) + 1) - 0.5, alpha, vmin=0, vmax=1, cmap="Blues")
    axes.plot(frame_s * (np.array(stops) + 0.5), range(len(stops)), "x", color="tab:red", label="hard stop")
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="Seconds", title="The first dev segment")
    axes.invert_yaxis()
    axes.legend()
    figure.colorbar(mesh, label="Expected alignment")
    return figure
