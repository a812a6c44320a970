"""omnisteval's command, as a script, with its word alignment done a row at a time in NumPy.

omnisteval keeps a Python object for each pair of words, which is gigabytes for an hour's talk.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from omnisteval import alignment, cli
from omnisteval.alignment import Word

Aligned = list[Word | None]


def align_sequences(
    reference: Sequence[Word], hypothesis: Sequence[Word], by_character: bool
) -> tuple[Aligned, Aligned]:
    """The pairing with the highest sum of similarities. None stands opposite a word without a partner."""
    paired, omitted = _best_moves(reference, hypothesis, by_character)
    left, right = list(reference), list(hypothesis)
    pairs: list[tuple[Word | None, Word | None]] = []
    while left or right:
        if left and right and _is_set(paired[len(left) - 1], len(right) - 1):
            pairs.append((left.pop(), right.pop()))
        elif left and (not right or _is_set(omitted[len(left) - 1], len(right) - 1)):
            pairs.append((left.pop(), None))
        else:
            pairs.append((None, right.pop()))
    return [word for word, _ in reversed(pairs)], [word for _, word in reversed(pairs)]


def _best_moves(
    reference: Sequence[Word], hypothesis: Sequence[Word], by_character: bool
) -> tuple[list[NDArray[np.uint8]], list[NDArray[np.uint8]]]:
    """For each reference word, a bit for each hypothesis word: is it best to pair them, or to omit it?"""
    texts, places = np.unique(np.array([word.text for word in hypothesis], object), return_inverse=True)
    vocabulary = [Word(text) for text in texts]

    @cache
    def similarities(text: str) -> NDArray[np.float64]:
        word = Word(text)
        return np.array([alignment.similarity(word, other, by_character) for other in vocabulary])

    best = np.zeros(len(hypothesis) + 1)
    paired, omitted = [], []
    for word in reference:
        pairing, omitting = best[:-1] + similarities(word.text)[places], best[1:].copy()
        best[1:] = np.maximum.accumulate(np.maximum(pairing, omitting))
        paired.append(np.packbits(pairing == best[1:], bitorder="little"))
        omitted.append(np.packbits(omitting == best[1:], bitorder="little"))
    return paired, omitted


def _is_set(bits: NDArray[np.uint8], index: int) -> bool:
    return bool(bits[index // 8] >> index % 8 & 1)


if __name__ in ("__main__", "__mp_main__"):  # the latter in omnisteval's workers, where they are not forked
    alignment.align_sequences = align_sequences
if __name__ == "__main__":
    cli.main()
