"""What `eval` and `sweep` share: reading a test set, and running it with a progress bar."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from simulst.cli.messages import needing_extra, progress_bar
from simulst.errors import SimulstError
from simulst.evaluation.talks import Talk, group_into_talks
from simulst.settings import Settings
from simulst.task import Task

if TYPE_CHECKING:
    from simulst.api import Model
    from simulst.evaluation.runs import Run

Manifest = Annotated[
    Path,
    Argument(
        metavar="MANIFEST", help="A table of audio, offset, duration, source, target; or a YAML segmentation."
    ),
]
References = Annotated[
    Path | None, Option(metavar="FILE", help="For YAML: one reference a line. Default: its name with .LANG.")
]
AudioFolder = Annotated[
    Path | None,
    Option("--audio-dir", metavar="DIR", help="For YAML: the recordings. Default: ., wav or ../wav."),
]


def read_talks(manifest: Path, references: Path | None, audio_folder: Path | None, task: Task) -> list[Talk]:
    if manifest.suffix.lower() in (".yaml", ".yml"):
        with needing_extra("eval"):
            from simulst.evaluation.segmentation import read_segmentation
        references = references or manifest.with_suffix(f".{task.target.code}")
        return group_into_talks(read_segmentation(manifest, references, audio_folder))
    if references or audio_folder:
        raise SimulstError(
            "--references and --audio-dir go with a YAML segmentation. Leave them out for a table."
        )
    from simulst.evaluation.manifest import read_manifest

    return group_into_talks(read_manifest(manifest))


def run_talks(
    model: "Model", task: Task, settings: Settings, talks: Sequence[Talk], offline: bool, label: str
) -> Iterator["Run"]:
    from simulst.evaluation.runs import stream_talk, translate_segments

    run = translate_segments if offline else stream_talk
    total_s = sum(talk.segments[-1].offset_s + talk.segments[-1].duration_s for talk in talks)
    with progress_bar(label, total_s) as bar:
        yield from (run(model, task, settings, talk, bar.advance) for talk in talks)
