"""Batches of about equal duration. Batch n depends on the seed and n alone, so a run resumes exactly."""

from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from simulst.decoding.buckets import multiple_above
from simulst.models.mocha.features import SILENCE
from simulst.models.mocha.pieces import BLANK, Pieces
from simulst.models.mocha.policy import TRAILING_SILENCE_S
from simulst.training.augment import LONGEST_PAUSE_S, Augmented, Augmenter
from simulst.training.corpus import Corpus, to_mel_frames
from simulst.training.recipe import Recipe

Example = tuple[int, ...]
"""Segments that are heard one after another."""

_FRAME_MULTIPLE = 8  # each new shape costs a CPU kernel of its own


class Batch(NamedTuple):
    mels: Tensor  # [rows, mel frames, bands]
    lengths: Tensor  # [rows], in encoder frames
    onsets: Tensor  # likewise
    sources: Tensor  # [rows, tokens], padded with BLANK; empty where a segment has no source text
    targets: Tensor

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device) for part in self))


def collate(
    corpus: Corpus, examples: Sequence[Example], augmented: Sequence[Augmented], pieces: Pieces, stack: int
) -> Batch:
    mels, onsets = zip(*augmented, strict=True)
    lengths = torch.tensor([len(each) // stack for each in mels])
    frames = multiple_above(max(map(len, mels)), stack * _FRAME_MULTIPLE)
    padded = np.stack(
        [np.pad(each, ((0, frames - len(each)), (0, 0)), constant_values=SILENCE) for each in mels]
    )

    def tokens(side: str) -> Tensor:
        rows = ([getattr(corpus.segments[index], side) for index in example] for example in examples)
        ids = ([token for text in row for token in pieces.sentence(text)] if all(row) else [] for row in rows)
        return pad_sequence([torch.tensor(row, dtype=torch.long) for row in ids], True, BLANK)

    return Batch(
        torch.from_numpy(padded).float(),
        lengths,
        torch.tensor(onsets) // stack,
        tokens("source"),
        tokens("target"),
    )


def batches(corpus: Corpus, pieces: Pieces, recipe: Recipe, first: int, stride: int) -> Iterator[Batch]:
    """Numbers `first`, `first + stride`, ... without end."""
    augment = Augmenter(recipe.training, recipe.model.mels)
    plans = (examples for epoch in count() for examples in _epoch(corpus.lengths, recipe, epoch))
    for number, examples in islice(enumerate(plans), first, None, stride):
        rng = np.random.default_rng([recipe.training.seed, 1, number])
        augmented = [augment([corpus.mels(index) for index in example], rng) for example in examples]
        yield collate(corpus, examples, augmented, pieces, recipe.model.stack)


def _epoch(lengths: np.ndarray, recipe: Recipe, epoch: int) -> list[list[Example]]:
    training = recipe.training
    rng, longest = np.random.default_rng([training.seed, 0, epoch]), to_mel_frames(training.longest_s)
    waiting = rng.permutation(np.flatnonzero(lengths <= longest)).tolist()
    examples = []
    while waiting:
        example = [waiting.pop()]
        joins = recipe.model.monotonic and waiting and rng.random() < training.joined
        if joins and lengths[example[0]] + lengths[waiting[-1]] <= longest:
            example.append(waiting.pop())
        silence = to_mel_frames(len(example) * LONGEST_PAUSE_S / 2 + TRAILING_SILENCE_S)
        examples.append((lengths[example].sum() + silence, tuple(example)))
    plans: list[list[Example]] = [[]]
    for length, joined in sorted(examples):
        if plans[-1] and (len(plans[-1]) + 1) * length > to_mel_frames(training.batch_s):
            plans.append([])
        plans[-1].append(joined)
    return [plans[index] for index in rng.permutation(len(plans))]
