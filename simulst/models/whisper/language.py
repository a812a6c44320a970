"""Following the spoken language. One short window often misleads, and speakers change."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from simulst.samples import to_samples

PROBE = to_samples(3.0)
_MEMORY = 0.6
_SURELY_ENGLISH = 0.9  # English is also Whisper's guess for whatever it cannot place


@dataclass(frozen=True)
class LanguageTracker:
    """The evidence for each language, which adds up and fades."""

    weights: Mapping[str, float] = field(default_factory=dict)
    is_stale: bool = True
    is_in_doubt: bool = False
    """The last probe left open whether the speech is English."""

    @property
    def likeliest(self) -> str | None:
        return max(self.weights, key=self.weights.__getitem__, default=None)

    def best(self, transcribes: bool) -> str | None:
        """Told that foreign speech is English, Whisper leaves it as it is. The reverse does little harm,
        unless it is to transcribe."""
        if transcribes:
            return self.likeliest
        if self.weights.get("en", 0) > _SURELY_ENGLISH * sum(self.weights.values()):
            return "en"
        return max(
            (code for code in self.weights if code != "en"), key=self.weights.__getitem__, default=None
        )

    def next_probe(self, samples: int, is_streaming: bool) -> Literal["window", "end"] | None:
        """All frames of a long window take on its main language, so every other step hears its end apart."""
        if not is_streaming or samples <= 2 * PROBE:
            return "window"
        return "end" if self.is_stale else None

    def after(self, probs: Mapping[str, float] | None) -> "LanguageTracker":
        """The state after a step, with the result of its probe if it had one."""
        if probs is None:
            return replace(self, is_stale=True)
        weights = {code: prob + _MEMORY * self.weights.get(code, 0) for code, prob in probs.items()}
        is_in_doubt = 1 - _SURELY_ENGLISH < probs.get("en", 0) < _SURELY_ENGLISH
        return LanguageTracker(weights, is_stale=False, is_in_doubt=is_in_doubt)
