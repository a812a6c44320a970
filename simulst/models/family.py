"""What is known of a family of models, and of each checkpoint, without importing torch."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from simulst.errors import SimulstError
from simulst.languages import SOURCE
from simulst.models.precision import Precision
from simulst.settings import ResolvedSettings, Settings
from simulst.task import Task


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    module: str
    """A module whose `load(folder, weights, device, dtype)` returns an `Adapter`."""
    model_type: str
    """As in config.json."""
    files: tuple[str, ...]
    """What the adapter reads besides config.json and the weights."""
    unused_weights: re.Pattern[str]
    identify: Callable[[str, Path, Mapping[str, Any]], "Card"]
    """From a name, the path of a config.json and its content to the card of that checkpoint."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Where they differ from those of `ResolvedSettings`."""
    streaming_defaults: Mapping[str, Any] = field(default_factory=dict)
    """Those that do not hold under the offline rule."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    """The settings that must keep their default, each with the reason and the remedy."""
    substitutes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For those of `files` that a checkpoint may lack, the files that then do their job."""
    pairs_need_english: bool = False
    reads_text: bool = False
    """These are text translators, which follow a speech model."""
    uses_translators: bool = False
    """Languages that it cannot write are left to a text translator, unasked."""
    approximates: bool = False
    """Its runner trades exactness for speed, even in float32."""
    longest_window_s: float = 240
    precisions: tuple[Precision, ...] = ("bfloat16", "float16", "float32")
    int8_from: Precision = "float32"
    """The precision in which weights are read before they are quantised."""

    def resolve(self, settings: Settings) -> ResolvedSettings:
        """Fill in what `settings` leaves to the model, and refuse what this family does not take."""
        given = {name: value for name, value in vars(settings).items() if value is not None}
        if given.get("max_window_s", 0) > self.longest_window_s:
            raise SimulstError(
                f"{self.name} hears at most {self.longest_window_s:g} s at once. Lower --max-window."
            )
        defaults = {**self.defaults, **({} if settings.rule == "offline" else self.streaming_defaults)}
        for name, reason in self.fixed.items():
            usual = defaults.get(name, getattr(ResolvedSettings, name))
            if given.get(name, usual) not in (usual, "offline" if name == "rule" else usual):
                raise SimulstError(reason)
        return ResolvedSettings(**defaults | given)

    def read_as(self, precision: Precision) -> Precision:
        return self.int8_from if precision == "int8" else precision

    def require(self, precision: Precision) -> None:
        if precision not in self.precisions:
            raise SimulstError(f"{self.name} does not run in {precision}. Leave --dtype out.")


@dataclass(frozen=True)
class Card:
    """A checkpoint, as far as it can be known without its weights."""

    name: str
    family: Family
    location: str
    """A hub id or a folder."""
    spoken: frozenset[str]
    """The languages that it understands."""
    written: frozenset[str]
    """The languages that it translates into."""
    parameters: float | None = None
    download_bytes: float | None = None
    revision: str | None = None
    transcribes: bool = True
    may_be_pickled: bool = False
    """Only for the catalogue's own repositories."""
    licence: str | None = None
    """Of the weights, by its SPDX name. It is known only for the catalogue's."""

    @property
    def is_non_commercial(self) -> bool:
        return "-NC-" in (self.licence or "")

    def can_translate(self, task: Task) -> bool:
        """For a text translator, which must have been taught the very script."""
        return task.source is not None and task.source.code in self.spoken and task.target.tag in self.written

    def can_do(self, task: Task) -> bool:
        if task.target == SOURCE:
            return self.transcribes
        if task.source is None:
            return task.target.code in self.written
        writes = task.target.code in self.written or (task.transcribes and self.transcribes)
        return task.source.code in self.spoken and writes

    def was_trained_to(self, task: Task) -> bool:
        """An unnamed source is taken for English, unless that is the target."""
        if not self.family.pairs_need_english or task.transcribes:
            return True
        return "en" in (task.source.code, task.target.code) if task.source else task.target.code != "en"

    def variant(self, name: str) -> "Card":
        """Another checkpoint with the same languages."""
        return Card(name, self.family, name, self.spoken, self.written, transcribes=self.transcribes)


def codes(text: str) -> frozenset[str]:
    return frozenset(text.split())
