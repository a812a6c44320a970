"""The options that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from simulst.errors import SimulstError
from simulst.glossary import read_glossary
from simulst.models import download, routes
from simulst.models.family import Card
from simulst.models.precision import Precision, parse_precision
from simulst.settings import Settings, parse_assignment
from simulst.task import Task
from simulst.typed_toml import read_toml

if TYPE_CHECKING:
    from simulst.api import Model

_Command = Callable[..., None]

Outputs = Annotated[
    list[Path] | None,
    Option(
        "--output",
        "-o",
        metavar="OUT",
        help="Also write .txt, .srt, .vtt or .jsonl; with {lang} in its name, one a language. Repeatable.",
    ),
]
Device = Annotated[str | None, Option(metavar="D", help="cpu, cuda, cuda:1, ... Default: a CUDA GPU if any.")]
Track = Annotated[int | None, Option(metavar="N", help="Which audio track, counted from 1.")]
PcmRate = Annotated[
    int | None,
    Option(metavar="HZ", min=1000, max=768_000, help="The input is raw 16-bit mono PCM at this rate."),
]


@dataclass(frozen=True)
class StreamOptions:
    """The languages, the model, the policy and the subtitles' limits."""

    targets: Annotated[
        list[str],
        Option(
            "--to",
            metavar="LANG",
            help="Languages to write, such as de,fr or German; 'source' is the transcript.",
        ),
    ]
    source: Annotated[
        str | None, Option("--from", metavar="LANG", help="Language spoken. Equal to --to: transcribe.")
    ] = None
    model: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A name from 'simulst models', a hub id or a folder. Default: the best fit."
        ),
    ] = None
    translators: Annotated[
        list[str] | None,
        Option(
            "--translator",
            metavar="NAME",
            help="The text translator that follows Whisper, named likewise. Repeatable.",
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
    line_length: Annotated[
        int | None,
        Option(metavar="N", help="Characters in a subtitle line. Default: 42, or the script's own."),
    ] = None
    max_lines: Annotated[
        int | None, Option(metavar="N", help="Lines in a subtitle, for each language. Default: 2.")
    ] = None
    reading_speed: Annotated[
        float | None,
        Option(metavar="CPS", help="Characters that are read in a second. Default: 20, or the script's own."),
    ] = None
    cue_gap: Annotated[
        float | None, Option(metavar="S", help="Seconds between two subtitles. Default: two frames of film.")
    ] = None
    config: Annotated[
        Path | None, Option(metavar="FILE", help="Settings in TOML, or one of ours such as paper-phi4.")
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
    def tasks(self) -> tuple[Task, ...]:
        glossary = read_glossary(self.glossary) if self.glossary else ()
        return Task.each(self.source, self.targets, glossary, self.context)

    @property
    def task(self) -> Task:
        """For the commands that study one language."""
        if len(self.tasks) > 1:
            raise SimulstError("This command takes one --to. Run it once for each language.")
        return self.tasks[0]

    @property
    def languages(self) -> list[str]:
        return [task.target.tag for task in self.tasks]

    @functools.cached_property
    def card(self) -> Card:
        return download.identify(self.model or "", reads_text=False)

    @functools.cached_property
    def translator_cards(self) -> list[Card]:
        return [download.identify(name, reads_text=True) for name in self.translators or ()]

    @property
    def input_files(self) -> list[Path]:
        return [path for path in (self.glossary, self.config) if path]

    @property
    def precision(self) -> Precision | None:
        return parse_precision(self.dtype) if self.dtype else None

    def settings(
        self, config: Path | None = None, *, defaults: Mapping[str, Any] = {}, **overrides: Any
    ) -> Settings:
        flags = {
            "chunk_s": self.chunk,
            "cutoff_s": self.cutoff,
            "max_window_s": self.max_window,
            "line_length": self.line_length,
            "max_lines": self.max_lines,
            "reading_speed": self.reading_speed,
            "cue_gap_s": self.cue_gap,
        }
        values = dict(map(parse_assignment, self.assignments or ()))
        values |= {key: value for key, value in flags.items() if value is not None} | overrides
        config = config or self.config
        return read_toml(Settings, config, values, defaults) if config else Settings(**{**defaults, **values})

    def portable(self, languages: Collection[str]) -> "StreamOptions":
        """Those for `languages`, fit for a process in another directory and without the glossary file."""

        def absolute(name: str) -> str:
            return str(Path(name).resolve()) if Path(name).is_dir() else name

        moved = replace(
            self,
            model=self.model and absolute(self.model),
            translators=[*map(absolute, self.translators or ())],
        )
        vars(moved)["tasks"] = tuple(task for task in self.tasks if task.target.tag in languages)
        return moved

    def check(self, settings: Sequence[Settings]) -> Card | None:
        """Refuse all that can be refused without torch or a download. Returns the model, if one is named."""
        if self.model is None:
            if self.dtype:
                parse_precision(self.dtype)
            routes.require_any(self.tasks, self.translator_cards)
            return None
        self._require(self.card, settings)
        return self.card

    def load(self, settings: Sequence[Settings]) -> "Model":
        card = self.check(settings)
        from simulst.api import Model
        from simulst.models import hardware, loading

        found = hardware.Hardware.find(self.device, self.precision)
        card = card or loading.choose(self.tasks, found, self.translator_cards)
        self._require(card, settings)
        model = Model.load(card, found, self.translator_cards, self.precision)
        model.prepare(self.tasks, settings[0])
        return model

    def _require(self, card: Card, settings: Sequence[Settings]) -> None:
        for task in self.tasks:
            routes.require(card, task, self.translator_cards)
        if self.precision:
            card.family.require(self.precision)
        for each in settings:
            card.family.resolve(each)


def takes_stream_options(command: _Command) -> _Command:
    """Show typer the fields of `StreamOptions` in place of the command's `options` parameter."""
    names = [field.name for field in fields(StreamOptions)]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        options = StreamOptions(**{name: arguments.pop(name) for name in names if name in arguments})
        command(options=options, **arguments)

    parameters = [
        spliced.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for spliced in (
            inspect.signature(StreamOptions).parameters.values() if own.name == "options" else [own]
        )
    ]
    return _declaring(wrapper, parameters)


def varying(
    targets: Any, *, optional: bool = False, without: Collection[str] = ()
) -> Callable[[_Command], _Command]:
    """Above `takes_stream_options`: declare `--to` as `targets` does, and leave some options out."""

    def vary(command: _Command) -> _Command:
        parameters = dict(inspect.signature(command).parameters)
        default = None if optional else inspect.Parameter.empty
        parameters["targets"] = parameters["targets"].replace(annotation=targets, default=default)
        return _declaring(command, [each for name, each in parameters.items() if name not in without])

    return vary


NOT_FOR_SCORES = ("line_length", "max_lines", "reading_speed", "cue_gap")
studies_one_language = varying(
    Annotated[list[str], Option("--to", metavar="LANG", help="Language to write, such as de or German.")],
    without=NOT_FOR_SCORES,
)


def _declaring(command: _Command, parameters: Sequence[inspect.Parameter]) -> _Command:
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command
