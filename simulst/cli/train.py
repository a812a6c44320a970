"""`simulst train`"""

import os
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated

from typer import Option

from simulst.cli.interrupts import GracefulStop
from simulst.cli.messages import needing_extra, progress_bar, say
from simulst.cli.options import Device
from simulst.cli.talks import read_talks
from simulst.errors import SimulstError
from simulst.languages import Language
from simulst.task import Task
from simulst.training.folder import RunFolder
from simulst.training.recipe import Recipe
from simulst.typed_toml import read_toml

if TYPE_CHECKING:
    from simulst.training.trainer import Trainer


def train(
    train_set: Annotated[Path, Option("--train", metavar="MANIFEST", help="The segments to learn from.")],
    dev_set: Annotated[
        Path, Option("--dev", metavar="MANIFEST", help="Others, to choose the best model by.")
    ],
    source: Annotated[str, Option("--from", metavar="LANG", help="Language spoken.")],
    target: Annotated[str, Option("--to", metavar="LANG", help="Language of the target column.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The model. A run in it is resumed.")
    ],
    config: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="A recipe in TOML, or mocha-small (the default), mocha-large or mocha-paper."
        ),
    ] = None,
    max_minutes: Annotated[
        float | None, Option(metavar="N", min=0.1, help="Fit the schedule to this time, all runs together.")
    ] = None,
    device: Device = None,
) -> None:
    """Train a streaming MoChA model, which the other commands take as --model DIR.

    $ simulst train --config mocha-small --train train.tsv --dev dev.tsv --from en --to de -o model
    """
    began_s = monotonic()
    recipe = read_toml(Recipe, config) if config else Recipe()
    spoken = Language.parse(source)
    task = Task(spoken, Language.parse(target))
    sets = [read_talks(manifest, None, None, task) for manifest in (train_set, dev_set)]
    durations_s = [segment.duration_s for talk in sets[0] for segment in talk.segments]
    left_out = sum(duration_s > recipe.training.longest_s for duration_s in durations_s)
    if left_out == len(durations_s):
        raise SimulstError(
            f"Every segment of {train_set} is over {recipe.training.longest_s:g} s. Cut them into sentences."
        )

    from simulst.evaluation.runs import check_recordings
    from simulst.files import alone_in

    folder, is_main = RunFolder(output), os.environ.get("RANK", "0") == "0"
    if not folder.state.exists():
        check_recordings([*sets[0], *sets[1]])
    folder.prepare()
    with needing_extra("train"):
        from simulst.training.trainer import Trainer, TrainingJob
    from simulst.models.hardware import reporting_device_errors
    from simulst.training.corpus import Corpus
    from simulst.training.distributed import ProcessGroup

    with ExitStack() as stack:
        if is_main:
            stack.enter_context(alone_in(output, folder.state_dir / "lock"))
            if left_out:
                say(f"Leaving out {left_out} of {len(durations_s)} segments, which are over longest_s.")
        group = ProcessGroup.join(device)
        total_s = sum(segment.duration_s for talks in sets for talk in talks for segment in talk.segments)
        with group.main_first(), progress_bar("Features", total_s, is_main) as bar:
            corpora = [Corpus(talks, recipe.model.mels, folder.features, bar.advance) for talks in sets]
        with reporting_device_errors("Lower batch_s in the config, and train into a new folder."):
            trainer = Trainer(TrainingJob(recipe, spoken.code, task.target.code, *corpora), folder, group)
            _run(trainer, began_s, max_minutes and 60 * max_minutes, is_main)
    if is_main and (best := trainer.position.best):
        say(f"{output} holds the best model, of step {best['step']}: dev chrF {best['dev_chrf']:.1f}.")


def _run(trainer: "Trainer", began_s: float, budget_s: float | None, is_main: bool) -> None:
    position = trainer.position
    if is_main and position.progress < 1:
        size = sum(weight.numel() for weight in trainer.model.network.parameters())
        start = f"Resuming after step {position.steps}" if position.steps else "Training"
        say(f"{start}: {size / 1e6:.1f} M parameters on {trainer.model.network.device}.")
    with GracefulStop() as stop, progress_bar("Training", 1, is_main) as bar:
        for _ in trainer.run(began_s, budget_s, stop.requested):
            bar.show(position.progress, f"Step {position.steps}")
    if is_main and stop.requested():
        say("Stopped and saved. The same command goes on from here.")
    stop.raise_if_requested()
