"""The options that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from simulst.cli.messages import confirm
from simulst.errors import SimulstError
from simulst.glossary import read_glossary
from simulst.models import download, registry
from simulst.models.family import Card
from simulst.models.precision import Precision, parse_precision
from simulst.settings import Settings, parse_assignment
from simulst.task import Task
from simulst.typed_toml import read_toml

if TYPE_CHECKING:
    from simulst.api import Model


Outputs = Annotated[
    list[Path] | None,
    Option("--output", "-o", metavar="OUT", help="Also write .txt, .srt, .vtt or .jsonl. Repeatable."),
]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1, ... Default: a CUDA GPU if any.")]
Track = Annotated[int | None, Option(metavar="N", help="Which audio track, counted from 1.")]
PcmRate = Annotated[
    int | None,
    Option(metavar="HZ", min=1000, max=768_000, help="The input is raw 16-bit mono PCM at this rate."),
]


@dataclass(frozen=True)
class StreamOptions:
    """The languages, the model and the policy."""

    targets: Annotated[list[str], Option("--to", metavar="LANG", help="Language to write: a code or a name.")]
    source: Annotated[
        str | None, Option("--from", metavar="LANG", help="Language spoken. Equal to --to: transcribe.")
    ] = None
    model: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A name from 'simulst models', a hub id or a folder. Default: the best fit."
        ),
    ] = None
    glossary: Annotated[
        Path | None, Option(metavar="FILE", help="Names and terms, one 'term' or 'spoken = written' a line.")
    ] = None
    context: Annotated[str, Option(metavar="TEXT", help="What the recording is about.")] = ""
    chunk: Annotated[float | None, Option(metavar="S", help="Seconds of audio between two steps.")] = None
    cutoff: Annotated[
        float | None,
        Option(metavar="S", help="Withhold text aligned to the last S seconds. More: better, later."),
    ] = None
    max_window: Annotated[
        float | None, Option(metavar="S", help="Most seconds that the model sees at once.")
    ] = None
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings in TOML; options override them.")
    ] = None
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any setting, such as rule=wait-k. Repeatable."),
    ] = None
    device: Device = None
    dtype: Annotated[
        str | None,
        Option(metavar="T", help="bfloat16, float16, float32 or int8. Default: what suits the device."),
    ] = None

    @functools.cached_property
    def task(self) -> Task:
        if len(set(self.targets)) > 1:
            raise SimulstError("--to is given more than once. Run the command once for each language.")
        return Task.of(
            self.source, self.targets[0], read_glossary(self.glossary) if self.glossary else (), self.context
        )

    @functools.cached_property
    def _card(self) -> Card:
        return download.identify(self.model or "")

    @property
    def input_files(self) -> list[Path]:
        return [path for path in (self.glossary, self.config) if path]

    @property
    def precision(self) -> Precision | None:
        return parse_precision(self.dtype) if self.dtype else None

    def settings(
        self, config: Path | None = None, *, defaults: Mapping[str, Any] = {}, **overrides: Any
    ) -> Settings:
        flags = {"chunk_s": self.chunk, "cutoff_s": self.cutoff, "max_window_s": self.max_window}
        values = dict(map(parse_assignment, self.assignments or ()))
        values |= {key: value for key, value in flags.items() if value is not None} | overrides
        config = config or self.config
        return read_toml(Settings, config, values, defaults) if config else Settings(**{**defaults, **values})

    def portable(self) -> "StreamOptions":
        """For a process in another working directory, and perhaps without the glossary file."""
        is_folder = self.model and Path(self.model).is_dir()
        moved = replace(self, model=str(Path(self.model or "").resolve()) if is_folder else self.model)
        vars(moved)["task"] = self.task
        return moved

    def check(self, settings: Sequence[Settings]) -> Card | None:
        """Refuse all that can be refused without torch or a download. Returns the model, if one is named."""
        if self.model is None:
            if self.dtype:
                parse_precision(self.dtype)
            if not registry.able(self.task):
                raise SimulstError(f"No model can {self.task}. {registry.remedy(self.task)}")
            return None
        self._require(self._card, settings)
        return self._card

    def load(self, settings: Sequence[Settings]) -> "Model":
        card = self.check(settings)
        from simulst.api import Model
        from simulst.models import hardware, loading

        found = hardware.Hardware.find(self.device, self.precision)
        if card is None:
            card = loading.choose(self.task, found)
            if loading.is_slower_than_speech(card.parameters or 0, found):
                _ask_before_download(card)
        self._require(card, settings)
        return Model(card, loading.load(card, found))

    def _require(self, card: Card, settings: Sequence[Settings]) -> None:
        registry.require(card, self.task)
        if self.precision:
            card.family.require(self.precision)
        for each in settings:
            card.family.resolve(each)


def _ask_before_download(card: Card) -> None:
    gigabytes = (card.download_bytes or 0) / 1e9
    cost = f"This takes {card.name}: a download of {gigabytes:.0f} GB, and slower than speech without a GPU."
    if not download.is_downloaded(card) and not confirm(f"{cost} Go on?"):
        raise SimulstError(f"{cost} Add --model {card.name} to go on.")


def takes_stream_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the fields of `StreamOptions` in place of the command's `options` parameter."""
    names = [field.name for field in fields(StreamOptions)]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        options = StreamOptions(**{name: arguments.pop(name) for name in names})
        command(options=options, **arguments)

    parameters = [
        spliced.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for spliced in (
            inspect.signature(StreamOptions).parameters.values() if own.name == "options" else [own]
        )
    ]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
