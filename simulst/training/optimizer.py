"""The update rule and its schedule."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from simulst.training.objective import Objective

_DECAY_FROM = 0.4
_GAIN_SPEED = 10  # a stop's gain must grow to several times its start before the noise stops mattering


class Optimizer:
    """AdamW; with Muon, the hidden matrices get orthogonalised updates, and learn in fewer steps."""

    def __init__(self, objective: Objective) -> None:
        self._settings = objective.settings
        self._named: dict[str, Tensor] = dict(objective.named_parameters())
        matrices = {
            name: weight
            for name, weight in self._named.items()
            if weight.ndim == 2
            and "weight" in name
            and not any(part in name for part in ("head", "embedding"))
        }
        gains = [weight for name, weight in self._named.items() if name.endswith("gain")]
        rest = [weight for name, weight in self._named.items() if name not in matrices and "gain" not in name]
        others: list[dict[str, Any]] = [{"params": rest}, {"params": gains, "speed": _GAIN_SPEED}]
        hidden = [{"params": list(matrices.values()), "weight_decay": self._settings.weight_decay}]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
            torch.optim.Muon(hidden, adjust_lr_fn="match_rms_adamw")
            if self._settings.optimizer == "muon"
            else torch.optim.AdamW(hidden, betas=(0.9, 0.98), fused=True),
        ]

    def step(self, progress: float) -> None:
        """The rate rises, holds, and falls to zero as `progress` reaches 1."""
        share = min(
            (progress + 1e-4) / (self._settings.warm_up + 1e-4), 1, (1 - progress) / (1 - _DECAY_FROM)
        )
        # One batch that overflows must not spoil the weights.
        is_finite = nn.utils.clip_grad_norm_(self._named.values(), self._settings.clip).isfinite()
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = self._settings.learning_rate * share * group.get("speed", 1)
            if is_finite:
                part.step()
            part.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        names = {weight: name for name, weight in self._named.items()}
        states = (item for part in self._parts for item in part.state.items())
        return {f"{names[weight]}/{key}": value for weight, state in states for key, value in state.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        owners = {w: part for part in self._parts for group in part.param_groups for w in group["params"]}
        for full_name, value in tensors.items():
            name, _, key = full_name.partition("/")
            weight = self._named[name]
            owners[weight].state[weight][key] = value.to(weight.device)
