"""The few padded shapes that a GPU is given, so that each can have a CUDA graph."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from simulst.samples import Samples

Item = TypeVar("Item")

BATCH_SIZES = (1, 4, 16, 32, 64)


def ladder(sizes: Sequence[int], largest: int) -> list[int]:
    """Those of `sizes` that are below `largest`, and that one."""
    return [*(size for size in sizes if size < largest), largest]


def round_up(size: int, sizes: Sequence[int]) -> int:
    """The first of `sizes` that is enough, or else the last."""
    return next((each for each in sizes if each >= size), sizes[-1])


def multiple_above(size: int, step: int) -> int:
    return -(-size // step) * step


def padded(items: Sequence[Item], count: int) -> list[Item]:
    """The last item is repeated: it computes and writes the same values again, which is harmless."""
    return [*items, *[items[-1]] * (count - len(items))]


def stack_clips(clips: Sequence[Samples], samples: int) -> NDArray[np.float32]:
    """[clips, samples], with zeros after each."""
    batch = np.zeros((len(clips), samples), np.float32)
    for target, clip in zip(batch, clips, strict=True):
        target[: len(clip)] = clip
    return batch


class Buckets:
    """Shapes (batch size, length). A batch of several has at most `budget` positions in all."""

    def __init__(
        self, max_batch_size: int, lengths: Sequence[int], budget: int, batched_lengths: Sequence[int] = ()
    ) -> None:
        """`batched_lengths`, if given, are fewer ones for batches of several."""
        self._lengths = {1: list(lengths)}
        for batch_size in ladder(BATCH_SIZES, max_batch_size)[1:]:
            if fitting := [each for each in batched_lengths or lengths if batch_size * each <= budget]:
                self._lengths[batch_size] = fitting

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Largest first, so that later graphs fit into the memory of earlier ones."""
        shapes = [(batch_size, each) for batch_size, lengths in self._lengths.items() for each in lengths]
        return iter(sorted(shapes, key=lambda shape: -shape[0] * shape[1]))

    def fit(self, batch_size: int, length: int) -> tuple[int, int]:
        """A shape that holds the whole batch, and as much of the length as the budget allows."""
        batch_size = round_up(batch_size, list(self._lengths))
        return batch_size, round_up(length, self._lengths[batch_size])

    def split(
        self, items: Sequence[Item], length_of: Callable[[Item], int]
    ) -> Iterator[tuple[list[Item], int]]:
        """Padded batches of items of similar length, each with a length that holds them whole."""
        rest = sorted(items, key=length_of, reverse=True)
        while rest:
            longest = length_of(rest[0])
            roomy = [batch_size for batch_size, lengths in self._lengths.items() if lengths[-1] >= longest]
            batch_size, length = self.fit(round_up(len(rest), roomy), longest)
            yield padded(rest[:batch_size], batch_size), length
            del rest[:batch_size]


def batches(
    items: Sequence[Item], length_of: Callable[[Item], int], buckets: Buckets | None
) -> Iterator[tuple[list[Item], int]]:
    """Without buckets, as on a CPU, each item goes alone and unpadded."""
    return buckets.split(items, length_of) if buckets else (([item], length_of(item)) for item in items)
