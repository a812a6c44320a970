"""Commit rules: how much of a hypothesis is safe to print."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from simulst.errors import SimulstError
from simulst.own_rules import OWN_RULES, DraftToken
from simulst.samples import to_samples, to_seconds
from simulst.settings import ResolvedSettings
from simulst.streaming.attention.alignment import Alignment, Positions
from simulst.streaming.english import NUMBER_WORDS
from simulst.streaming.request import Tokens
from simulst.streaming.text import begins_character

_MIN_PROB = 0.1  # below this, a token is mostly a choice among equals, which waiting does not settle
_SURE_ENDING_PROB, _ENDING_WAIT = 0.6, to_samples(0.4)
_GUESS_PROB, _GUESS_WAIT = 0.2, to_samples(1.0)
_LANGUAGE_WAIT = to_samples(3.0)
_PAUSE = to_samples(0.25)
_NUMBER_PAUSE = to_samples(1.0)  # longer than those between groups of digits
_LONGEST_NUMBER = to_samples(10.0)  # so that a list of numbers is not withheld to its end
_NUMERAL = regex.compile(r"(?<!\w)\d")

_PAST_CUTOFF, FALSE_ENDING = "it attends past the cutoff", "the sentence may go on"


class Verdict(NamedTuple):
    """How many tokens may go, and why no more."""

    end: int
    reasons: tuple[tuple[int, str], ...] = ()
    """Each rule that moved the end back: the first token that it withheld, and why. `align` shows them."""

    def then(self, end: int, reason: str) -> "Verdict":
        return Verdict(end, (*self.reasons, (end, reason)) if end < self.end else self.reasons)


def allowed(
    alignment: Alignment, settings: ResolvedSettings, length: int, cutoff_sample: int, last_draft: Tokens
) -> Verdict:
    """The tokens that the chosen rule lets go, in a window of `length` samples."""
    if settings.rule == "wait-k":
        end = wait_k(alignment, length // to_samples(settings.word_s), settings.wait_k)
        reason = "wait-k stays behind the source"
    elif settings.rule == "local-agreement":
        end, reason = local_agreement(alignment, last_draft), "the last step did not propose it"
    elif settings.rule in OWN_RULES:
        end = by_own_rule(settings.rule, alignment, length, cutoff_sample, last_draft)
        reason = f"the rule {settings.rule} stops here"
    elif settings.uses_doubt:
        end = before_doubt(alignment, cutoff_sample, to_samples(settings.doubt_s), last_draft)
        is_recent = alignment.spoken_positions(alignment.n_prefix, end + 1).max(initial=-1) >= cutoff_sample
        reason = _PAST_CUTOFF if is_recent else "too unlikely for the little audio since (doubt_s)"
    else:
        end, reason = before_cutoff(alignment, cutoff_sample), _PAST_CUTOFF
    end = max(end, alignment.n_prefix)
    verdict = in_whole_words(alignment, Verdict(len(alignment.tokens)).then(end, reason))
    end = whole_words(alignment, end, settings.hold_last_word)
    return verdict.then(end, "the last word waits (hold_last_word)")


def in_whole_words(alignment: Alignment, verdict: Verdict) -> Verdict:
    return verdict.then(whole_words(alignment, verdict.end), "its word may not be whole yet")


def by_own_rule(name: str, alignment: Alignment, length: int, cutoff_sample: int, last_draft: Tokens) -> int:
    first, repeated = alignment.n_prefix, local_agreement(alignment, last_draft)
    new = zip(alignment.positions[first:].tolist(), alignment.probs, strict=True)
    draft = [
        DraftToken(alignment.text(i, i + 1), prob, to_seconds(length - at), at >= cutoff_sample, i < repeated)
        for i, (at, prob) in enumerate(new, first)
    ]
    count = OWN_RULES[name](draft)
    if not isinstance(count, int | np.integer) or not 0 <= count <= len(draft):
        raise SimulstError(f"The rule {name} returned {count!r}. Return a count from 0 to {len(draft)}.")
    return first + int(count)


def before_cutoff(alignment: Alignment, cutoff_sample: int) -> int:
    """DOA and StreamAtt: stop at the first new token that attends to the newest audio."""
    return _before_first(alignment, alignment.positions[alignment.n_prefix :] >= cutoff_sample)


def before_doubt(alignment: Alignment, cutoff_sample: int, doubt: int, last_draft: Tokens) -> int:
    """Stop at the first word that is too unlikely for the little audio that has followed it.

    A token that `last_draft` agrees on seldom changes again, so it waits no longer. Punctuation attends
    to the pause after its word, so its position says nothing.
    """
    spoken = alignment.is_spoken[alignment.n_prefix :]
    waits = doubt * -np.log(np.maximum(alignment.probs, _MIN_PROB))
    waits[: common_prefix(alignment.tokens[alignment.n_prefix :], last_draft)] = 0
    heard = np.maximum.accumulate(alignment.positions[alignment.n_prefix :] * spoken)
    return _before_first(alignment, spoken & (heard + waits >= cutoff_sample))


def before_false_ending(alignment: Alignment, length: int, pause: int) -> int:
    """Where the audio breaks off, a model ends its sentence. The last word can go without that mark.

    The window is `length` samples long, of which the last `pause` hold no speech.
    """
    end = len(alignment.tokens)
    if end == alignment.n_prefix:
        return end
    is_old = pause >= _PAUSE or length - alignment.positions[-1] >= _ENDING_WAIT
    if is_old and alignment.probs[-1] >= _SURE_ENDING_PROB and not alignment.text().endswith(".."):
        return end
    return before_closing_marks(alignment)


def before_closing_marks(alignment: Alignment) -> int:
    end = len(alignment.tokens)
    while end > alignment.n_prefix and not alignment.is_spoken[end - 1]:
        end -= 1
    return end


def before_guess(alignment: Alignment, end: int, speech_after: Positions) -> int:
    """Move `end` back before a very unlikely word that little speech has followed. Silence proves nothing."""
    new = slice(alignment.n_prefix, None)
    is_guess = alignment.is_spoken[new] & (np.array(alignment.probs) < _GUESS_PROB)
    first = _before_first(alignment, is_guess & (speech_after[new] < _GUESS_WAIT))
    return end if end <= first else whole_words(alignment, first)


def until_language_is_known(alignment: Alignment, verdict: Verdict, length: int) -> Verdict:
    """Withhold a sentence that has only begun. If it opens as misheard English, it stays untranslated."""
    for start, end in alignment.sentences:
        onset = alignment.spoken_positions(start, end).min(initial=length)
        if alignment.n_prefix <= start < verdict.end and length - onset < _LANGUAGE_WAIT:
            return verdict.then(start, "its language is not known yet")
    return verdict


def before_unfinished_number(alignment: Alignment, end: int, length: int, pause: int) -> int:
    """Move `end` back before a number that no word has followed yet: 240 may still become 247."""
    if pause >= _NUMBER_PAUSE:
        return end
    latest = 0  # of the words that follow; one that attends to earlier audio is made up
    for start, stop in reversed([(start, min(stop, end)) for start, stop in alignment.words if start < end]):
        text, position = alignment.text(start, stop), alignment.spoken_positions(start, stop).max(initial=0)
        word = regex.sub(r"\W.*", "", text.strip().lower())
        if _NUMERAL.search(text) or word in NUMBER_WORDS:  # a number may begin in words and end up in digits
            if latest > position or length - position > _LONGEST_NUMBER:
                break
            end = start
        elif word != "and":
            latest = max(latest, position)
    return max(end, alignment.n_prefix)


def _before_first(alignment: Alignment, withheld: NDArray[np.bool_]) -> int:
    return alignment.n_prefix + int(np.append(withheld, True).argmax())


def local_agreement(alignment: Alignment, last_draft: Tokens) -> int:
    """Stop where this step and the one before it differ."""
    return alignment.n_prefix + common_prefix(alignment.tokens[alignment.n_prefix :], last_draft)


def wait_k(alignment: Alignment, source_words: int, k: int) -> int:
    """Stay k words behind the source."""
    allowed = alignment.words[: max(0, source_words - k)]
    return allowed[-1][1] if allowed else 0


def at_the_end(alignment: Alignment) -> Verdict:
    return Verdict(len(alignment.tokens)).then(remainder(alignment), "the step's token limit cuts its word")


def remainder(alignment: Alignment) -> int:
    """When no more audio will come: every whole word, or a part of one that is longer than a step."""
    end = whole_words(alignment, len(alignment.tokens))
    if end > alignment.n_prefix:
        return end
    later = range(alignment.n_prefix + 1, len(alignment.tokens))
    return max((i for i in later if begins_character(alignment.pieces[i])), default=len(alignment.tokens))


def whole_words(alignment: Alignment, end: int, hold_last_word: bool = False) -> int:
    """Move `end` back until a word is known to end there, but not into committed text."""
    ends = [start for start, _ in alignment.words]
    if alignment.ended:
        ends.append(len(alignment.tokens))
    limit = end - 1 if hold_last_word else end
    return max([alignment.n_prefix, *(index for index in ends if index <= limit)])


def common_prefix(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
