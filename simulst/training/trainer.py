"""The training loop: steps, validation, the best checkpoint, and resuming."""

import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch

from simulst.errors import SimulstError
from simulst.evaluation.plots import save
from simulst.files import write_whole
from simulst.models.log_mel import HOP
from simulst.models.mocha.adapter import Mocha
from simulst.models.mocha.config import Config
from simulst.models.mocha.pieces import Pieces
from simulst.samples import to_seconds
from simulst.training import plots, validation
from simulst.training.batches import Batch, batches
from simulst.training.corpus import Corpus
from simulst.training.distributed import ProcessGroup
from simulst.training.folder import RunFolder
from simulst.training.objective import Objective
from simulst.training.optimizer import Optimizer
from simulst.training.recipe import Recipe
from simulst.training.state import Position, TrainingState

_SAVE_EVERY_S = 120
_HISTORY_ENTRIES = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    """The recipe, the languages and the data."""

    recipe: Recipe
    source: str
    target: str
    train: Corpus
    dev: Corpus

    def identity(self) -> dict[str, Any]:
        def digest(corpus: Corpus) -> str:
            rows = [(s.offset_s, s.duration_s, s.source, s.target) for s in corpus.segments]
            return hashlib.sha256(json.dumps(rows).encode()).hexdigest()

        parts = {
            "languages": [self.source, self.target],
            "--train": digest(self.train),
            "--dev": digest(self.dev),
        }
        return json.loads(json.dumps(asdict(self.recipe.model) | asdict(self.recipe.training) | parts))


class Trainer:
    def __init__(self, job: TrainingJob, folder: RunFolder, group: ProcessGroup) -> None:
        self._job, self._folder, self._group = job, folder, group
        self._settings = job.recipe.training
        earlier = self._earlier_run(folder.state)
        texts = [text for segment in job.train.segments for text in (segment.source, segment.target)]
        pieces = Pieces(earlier.pieces) if earlier else Pieces.learn(texts, self._settings.vocabulary)
        torch.manual_seed(self._settings.seed)
        self._objective = Objective(job.recipe, len(pieces), group.precision).to(group.device)
        self._optimizer = Optimizer(self._objective)
        self.position = earlier.position if earlier else Position(job.identity())
        if earlier:
            self._objective.load_state_dict(earlier.weights)
            self._optimizer.restore(earlier.optimizer)
        self.model = Mocha(Config(job.source, job.target, job.recipe.model), self._objective.network, pieces)
        self._losses: dict[str, list[torch.Tensor]] = defaultdict(list)
        self._validation_s = 0.0

    def run(self, began_s: float, budget_s: float | None, stopped: Callable[[], bool]) -> Iterator[Position]:
        """Yields after each step. The budget covers the time since `began_s`, and earlier runs."""
        position, group = self.position, self._group
        origin_s, saved_s = began_s - position.elapsed_s, monotonic()
        objective = group.data_parallel(self._objective)
        feed = batches(
            self._job.train,
            self.model.pieces,
            self._job.recipe,
            position.batches + group.rank,
            group.size,
        )
        stopping = False
        while position.progress < 1 and not stopping:
            before, step_began_s = position.progress, monotonic()
            self._step(objective, next(feed))
            position.elapsed_s = monotonic() - origin_s
            progress = self._progress(monotonic() - step_began_s, budget_s)
            position.progress, signalled = group.broadcast(progress, stopped())
            stopping = bool(signalled)
            validates = _crossed(before, position.progress, self._settings.validations)
            if validates or _crossed(before, position.progress, _HISTORY_ENTRIES):
                self._note_losses()
            if group.is_main and validates:
                self._validate()
            if group.is_main and (validates or stopping or monotonic() - saved_s > _SAVE_EVERY_S):
                self._save()
                saved_s = monotonic()
            yield position

    def _earlier_run(self, path: Path) -> TrainingState | None:
        if not path.exists():
            return None
        earlier, identity = TrainingState.read(path), self._job.identity()
        if changed := [key for key, value in earlier.position.identity.items() if identity.get(key) != value]:
            raise SimulstError(
                f"{self._folder.path} holds a run with another {changed[0]}. "
                "Restore that, or train into another folder."
            )
        return earlier

    def _step(self, objective: torch.nn.Module, batch: Batch) -> None:
        position, group = self.position, self._group
        torch.manual_seed(
            np.random.default_rng([self._settings.seed, 2, position.batches + group.rank]).integers(2**63)
        )
        loss, parts = objective(batch.to(group.device))
        loss.backward()
        self._optimizer.step(position.progress)
        for name, value in parts.items():
            self._losses[name].append(value)
        position.steps += 1
        position.batches += group.size

    def _progress(self, step_s: float, budget_s: float | None) -> float:
        """A step covers its share of what is left, be that steps or seconds."""
        position = self.position
        if budget_s is None:
            steps_left = self._settings.steps - position.steps
        else:
            steps_left = int((budget_s - position.elapsed_s - 2 * self._validation_s) / step_s)
        return position.progress + (1 - position.progress) / (1 + steps_left) if steps_left > 0 else 1.0

    def _note_losses(self) -> None:
        means = {name: torch.stack(values).mean().item() for name, values in self._losses.items()}
        self.position.history.append(
            {"step": self.position.steps, "seconds": self.position.elapsed_s, **means}
        )
        self._losses.clear()

    def _validate(self) -> None:
        began_s, entry, dev = monotonic(), self.position.history[-1], self._job.dev
        self._objective.eval()
        entry |= validation.dev_scores(self.model, dev, self._settings.dev_segments)
        if self.position.best is entry:
            self.model.save(self._folder.path)
            if self.model.config.model.monotonic:
                frame_s = to_seconds(HOP * self.model.config.model.stack)
                save(
                    plots.alignment(*validation.example_alignment(self.model, dev), frame_s),
                    self._folder.alignment,
                )
        self._objective.train()
        save(plots.curves(self.position.history), self._folder.curves)
        write_whole(
            self._folder.log, "".join(f"{json.dumps(each)}\n" for each in self.position.history).encode()
        )
        log.info("Step %(step)d: loss %(decoder).2f; dev BLEU %(dev_bleu).1f, chrF %(dev_chrf).1f.", entry)
        self._validation_s = monotonic() - began_s

    def _save(self) -> None:
        weights, optimizer = self._objective.state_dict(), self._optimizer.tensors()
        TrainingState(self.position, self.model.pieces.model, weights, optimizer).write(self._folder.state)


def _crossed(before: float, after: float, parts: int) -> bool:
    """Whether the end of one of the schedule's equal parts lies between the two."""
    return int(before * parts + 1e-9) < int(after * parts + 1e-9)
