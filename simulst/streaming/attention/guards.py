"""Text that no speaker said: a loop, an invented ending, or an assistant's preamble."""

from dataclasses import replace

import numpy as np
import regex

from simulst.samples import to_samples, to_seconds
from simulst.streaming.attention.alignment import Alignment

_PREAMBLE = regex.compile(
    r"""\s*(?:(?:sure|certainly|of\ course|okay|ok)[,.!]\s+)?
    (?:(?:here\ is|here['’]s|below\ is|hier\ ist|voici|ecco|aquí\ está)\ )?
    (?:(?:the|a|your|die|la)\ )?(?:\w+\ )??
    (?:translation|translated\ text|transcription|transcript|übersetzung|traduction|traduzione|traducción)
    (?:\ of\ the\ (?:\w+\ ){0,2}(?:audio|speech|clip|recording))?(?:\ (?:in|into|to)\ \w+)?(?:\ is)?\ ?:""",
    regex.VERBOSE | regex.IGNORECASE,
)
_STUTTER = regex.compile(r"(\D{1,4}?)\1{9}")
_SHORTEST_LOOP_WORDS = 4
_QUICKEST_WORD = to_samples(0.08)
_MOST_BYTES_PER_SECOND = 90  # rapid speech in a script of three bytes a letter


def without_preamble(alignment: Alignment) -> Alignment:
    """Drop an opening such as "Sure! Here is the translation:"."""
    if alignment.kept or not _PREAMBLE.match(alignment.text()):
        return alignment
    end = next(end for _, end in alignment.words if _PREAMBLE.match(alignment.text(0, end)))
    return alignment.without(0, end) if alignment.text(0, end).rstrip().endswith(":") else alignment


def most_bytes(window: int) -> int:
    """More text than anyone says in `window` samples."""
    return round(_MOST_BYTES_PER_SECOND * (1 + to_seconds(window)))


def without_loop(alignment: Alignment, window: int) -> Alignment:
    """End the hypothesis where it starts to repeat itself, or says more than `window` samples can hold."""
    spent = np.cumsum([max(1, len(piece)) for piece in alignment.pieces])
    end = min(
        _loop_start(alignment),
        _stutter_start(alignment),
        int(np.searchsorted(spent, most_bytes(window), side="right")),
    )
    return _ending_at(alignment, end)


def without_unheard_tail(alignment: Alignment, least_share: float) -> Alignment:
    """End the hypothesis where its words stop attending to the audio.

    Where the speech breaks off, Whisper finishes the sentence from habit ("... for watching!") and
    looks at the padding. A weak word between well-heard ones is no such tail, and stays.
    """
    new = [(start, end) for start, end in alignment.words if start >= alignment.kept]
    surplus = [alignment.shares[start:end].max() - least_share for start, end in new]
    tails = np.cumsum([0.0, *reversed(surplus)])  # tails[n] sums the last n words
    count = int(tails.argmin())
    return _ending_at(alignment, new[-count][0]) if count else alignment


def without_echo(alignment: Alignment, covered: int) -> Alignment:
    """Made to go on, a model may say its last sentence again, and attends to the `covered` samples."""
    first = next((start for start, _ in alignment.words if start >= alignment.kept), 0)
    positions = alignment.spoken_positions(first)
    if not first or not len(positions) or np.median(positions) >= covered:
        return alignment
    follows_a_mark = not alignment.text(0, first)[-1:].isalnum()
    return _ending_at(alignment, first) if follows_a_mark else alignment


def _ending_at(alignment: Alignment, end: int) -> Alignment:
    if end == len(alignment.tokens):
        return alignment
    return replace(alignment.without(max(end, alignment.kept), len(alignment.tokens)), ended=True)


def _stutter_start(alignment: Alignment) -> int:
    """The first token of a word that loops within itself, such as "MMMMMMMMMM"."""
    stutters = (start for start, end in alignment.words if _STUTTER.search(alignment.text(start, end)))
    return next(stutters, len(alignment.tokens))


def _loop_start(alignment: Alignment) -> int:
    """The first token of a repeat that takes no time. A speaker who repeats words moves on in the audio."""
    spans = alignment.words
    words = [regex.sub(r"\W", "", text).lower() or text for text in (alignment.text(*span) for span in spans)]
    times = alignment.positions[[start for start, _ in spans]]
    for first in range(1, len(words)):
        for period in range(1, first + 1):
            length = 0
            while first + length < len(words) and words[first + length] == words[first + length - period]:
                length += 1
            if length < max(period, _SHORTEST_LOOP_WORDS) or spans[first + length - 1][1] <= alignment.kept:
                continue
            advance = np.median(
                times[first : first + length] - times[first - period : first + length - period]
            )
            if advance < period * _QUICKEST_WORD:
                return spans[first][0]
    return len(alignment.tokens)
