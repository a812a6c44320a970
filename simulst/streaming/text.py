"""Where words and sentences begin, in text that arrives as byte-level tokens."""

from collections.abc import Sequence
from itertools import pairwise

import regex

# Scripts that are written without spaces, with their full-width punctuation.
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u3001-\u303f\uff01-\uff60]"
)
# Marks, closing punctuation and small kana lean on what precedes them; opening brackets on what follows.
_LEANS_BACK = regex.compile(r"[\p{M}\p{Pe}\p{Pf}\p{Po}\p{Line_Break=CJ}]")
_LEANS_FORWARD = regex.compile(r"[\p{Ps}\p{Pi}]")
_BREAKING_SPACE = regex.compile(r"[^\S\u00a0\u202f]+")
_UNPRINTABLE = regex.compile(r"[\p{Cc}\ufffd\u202a-\u202e\u2066-\u2069]")

_CLOSERS = r"""["'\p{Pe}\p{Pf}\p{Pi}]*$"""
_STRONG_END = regex.compile(r"[\p{Sentence_Terminal}:;：；…]" + _CLOSERS)
_FULL_STOP = regex.compile(r"\p{Sentence_Terminal}" + _CLOSERS)
_WEAK_END = regex.compile(r"[,，、،–—]" + _CLOSERS)
_ABBREVIATION = regex.compile(
    r"""^\W*(?:
        (?:\p{Lu}|[a-z]) | \p{L}{1,2}(?:\.\p{L}{1,2})+
        | Mr|Mrs|Ms|Dr|Dra|Prof|St|Mt|Jr|Sr|Sra|Srta|Sig|Dott|Ing|Mme|Mlle|Hr|Fr|Nr|Gen|Gov|Sen|Rev|Fig|Abb
        | vs|cf|ca|approx|bzw|vgl|ggf|evtl|inkl|sog|bspw
    )\.$""",
    regex.VERBOSE,
)
_ORDINAL = regex.compile(r"^\W*\d{1,2}\.$")
_ORDINAL_DOT_LANGUAGES = {
    "bs",
    "cs",
    "da",
    "de",
    "et",
    "fi",
    "hr",
    "hu",
    "is",
    "lv",
    "no",
    "pl",
    "sk",
    "sl",
    "sr",
    "tr",
}


def to_text(pieces: Sequence[bytes]) -> str:
    """Printable text on one line. Invalid bytes and control characters are left out."""
    text = b"".join(pieces).decode(errors="ignore")
    return _UNPRINTABLE.sub("", _BREAKING_SPACE.sub(" ", text))


def is_unspaced(character: str) -> bool:
    return _UNSPACED.match(character) is not None


def begins_character(piece: bytes) -> bool:
    return bool(piece) and not 0x80 <= piece[0] < 0xC0  # UTF-8's continuation bytes


def word_starts(pieces: Sequence[bytes]) -> list[int]:
    """The indices of the tokens that begin a word, the first token aside.

    In scripts without spaces each character counts as a word, so that commits stay small.
    """
    return [index for index in range(1, len(pieces)) if _begins_word(pieces, index)]


def _begins_word(pieces: Sequence[bytes], index: int) -> bool:
    if not begins_character(pieces[index]):
        return False
    # A character spans at most four tokens.
    before, after = to_text(pieces[max(0, index - 4) : index])[-1:], to_text(pieces[index : index + 4])[:1]
    if after == " " or pieces[index - 1].endswith(b"\n"):
        return True
    if not after or before == " " or _LEANS_BACK.match(after) or _LEANS_FORWARD.match(before):
        return False
    return is_unspaced(before) or is_unspaced(after)


def word_spans(pieces: Sequence[bytes]) -> list[tuple[int, int]]:
    """The token range of each word."""
    return list(pairwise([0, *word_starts(pieces), len(pieces)])) if pieces else []


def ends_sentence(word: str, language: str) -> bool:
    """Whether `word` ends in strong punctuation. `Dr.`, `z.` and the German `3.` do not."""
    word = word.strip()
    if _ABBREVIATION.match(word) or (language in _ORDINAL_DOT_LANGUAGES and _ORDINAL.match(word)):
        return False
    return _STRONG_END.search(word) is not None


def ends_with_full_stop(word: str, language: str) -> bool:
    """Like `ends_sentence`, without the colon and semicolon, after which lower case may follow."""
    return ends_sentence(word, language) and _FULL_STOP.search(word.strip()) is not None


def ends_clause(word: str) -> bool:
    return _WEAK_END.search(word.strip()) is not None
