"""Commit rules: how much of a hypothesis is safe to print."""

from collections.abc import Sequence

import numpy as np

from simulst.streaming.alignment import Alignment
from simulst.streaming.step import Tokens
from simulst.streaming.text import begins_character

_SURE_PUNCTUATION = 0.6
_LEAST_CHANCE = 0.25  # below this, a token is mostly a choice among equals, which waiting does not settle


def before_cutoff(alignment: Alignment, cutoff_sample: int) -> int:
    """DOA and StreamAtt: stop at the first new token that attends to the newest audio."""
    late = np.flatnonzero(alignment.positions[alignment.kept :] >= cutoff_sample)
    return alignment.kept + int(late[0]) if len(late) else len(alignment.tokens)


def before_doubt(alignment: Alignment, cutoff_sample: int, doubt: int, last_draft: Tokens) -> int:
    """Stop at the first token that is too unlikely for the little audio that has followed it.

    A token that two steps agree on seldom changes again, so it waits no longer.
    """
    waits = doubt * -np.log(np.maximum(alignment.chances, _LEAST_CHANCE))
    waits[: common_prefix(alignment.tokens[alignment.kept :], last_draft)] = 0
    # Punctuation attends to the pause after its word, and so to the newest audio even when it is sure.
    placed = alignment.is_spoken[alignment.kept :] | (np.array(alignment.chances) < _SURE_PUNCTUATION)
    heard = np.maximum.accumulate(alignment.positions[alignment.kept :] * placed)
    early = np.flatnonzero(heard + waits >= cutoff_sample)
    return alignment.kept + int(early[0]) if len(early) else len(alignment.tokens)


def local_agreement(alignment: Alignment, last_draft: Tokens) -> int:
    """Stop where this step and the one before it differ."""
    return alignment.kept + common_prefix(alignment.tokens[alignment.kept :], last_draft)


def wait_k(alignment: Alignment, source_words: int, k: int) -> int:
    """Stay k words behind the source."""
    allowed = alignment.words[: max(0, source_words - k)]
    return allowed[-1][1] if allowed else 0


def remainder(alignment: Alignment) -> int:
    """When no more audio will come: every whole word, or a part of one that is longer than a step."""
    end = whole_words(alignment, len(alignment.tokens))
    if end > alignment.kept:
        return end
    later = range(alignment.kept + 1, len(alignment.tokens))
    return max((i for i in later if begins_character(alignment.pieces[i])), default=len(alignment.tokens))


def whole_words(alignment: Alignment, end: int, hold_last_word: bool = False) -> int:
    """Move `end` back until a word is known to end there, but not into committed text."""
    ends = [start for start, _ in alignment.words]
    if alignment.ended:
        ends.append(len(alignment.tokens))
    limit = end - 1 if hold_last_word else end
    return max([alignment.kept, *(index for index in ends if index <= limit)])


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
