"""Text that arrives in pieces of any size, as the whole words between which a line may break."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import regex

from simulst.languages import SOURCE
from simulst.outputs.cues.grammar import grammar_of
from simulst.outputs.cues.style import script_of
from simulst.streaming.commit import Commit, Word
from simulst.streaming.text import is_unspaced

_STRICT_KINSOKU = "ja@lb=strict"  # no line begins with a small kana or a prolonged sound mark
_PHRASE_MODELS = {
    "Jpan": "japanese",
    "Hans": "simplified_chinese",
    "Thai": "thai",
    "Hant": "traditional_chinese",
}
# What Unicode's rules would break: a number from its sign or counter, and a mark that stands between spaces.
_BOUND = regex.compile(
    r"(?<=\d)[\p{Han}\p{Hiragana}\p{Katakana}]|(?<=\d )[%‰°\p{Sc}](?!\d)|(?<= )[–—…]+(?= |$)"
)


@dataclass(frozen=True)
class WholeWord(Word):
    """With the punctuation that belongs to it."""

    language: str
    ends_phrase: bool = True
    """False before a particle, an ending or the rest of a compound, in a script without spaces."""
    closes_sentence: bool = False
    """True where such a script has a space in place of a full stop."""


class WordBuffer:
    """The text of one language that has no place in a cue yet."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._characters: list[WholeWord] = []

    def add(self, commit: Commit) -> None:
        language = commit.spoken if self._language == SOURCE.tag and commit.spoken else self._language
        for piece in commit.words:
            spoken = accumulate((character.isalnum() for character in piece.text), initial=0)
            step_s = (piece.end - piece.start) / max(1, sum(map(str.isalnum, piece.text)))
            self._characters += (
                WholeWord(character, piece.start + before * step_s, piece.start + after * step_s, language)
                for character, (before, after) in zip(piece.text, pairwise(spoken), strict=True)
            )

    def words(self) -> list[WholeWord]:
        """The last one may still grow."""
        text = join(self._characters)
        if not text.strip():
            return []
        language = self._characters[-1].language
        inside_phrases = _inside_phrases(text, script_of(text, language))
        edges = [0, *line_break_opportunities(text), len(text)]
        grammar = grammar_of(language)
        return [
            self._word(start, end, end not in inside_phrases, grammar.closes_sentence(text, end))
            for start, end in pairwise(edges)
        ]

    def drop(self, words: Iterable[Word]) -> None:
        del self._characters[: len(join(words))]

    def _word(self, start: int, end: int, ends_phrase: bool, closes_sentence: bool) -> WholeWord:
        """Punctuation is not spoken, and often comes with the times of the next word."""
        characters = self._characters[start:end]
        spoken = [each for each in characters if each.text.isalnum()] or characters
        times = round(spoken[0].start, 3), round(spoken[-1].end, 3)
        return WholeWord(join(characters), *times, spoken[0].language, ends_phrase, closes_sentence)


def join(words: Iterable[Word]) -> str:
    return "".join(word.text for word in words)


def line_break_opportunities(text: str) -> list[int]:
    """Where UAX #14 and ICU's dictionaries allow one, but not at hyphens. A space goes with what follows."""
    from icu4py.breakers import LineBreaker, WordBreaker  # only subtitles need it

    line_edges = accumulate(map(len, LineBreaker(text, _STRICT_KINSOKU)))
    word_edges = set(accumulate(map(len, WordBreaker(text, "und"))))
    edges = (
        len(text[:edge].rstrip(" "))
        for edge in line_edges
        if edge in word_edges and edge < len(text) and not _BOUND.match(text, edge)
        if text[edge - 1] == " " or is_unspaced(text[edge - 1]) or is_unspaced(text[edge])
    )
    return [edge for edge in edges if edge]


def _inside_phrases(text: str, script: str) -> set[int]:
    if script not in _PHRASE_MODELS:
        return set()
    edges = set(accumulate(map(len, _phrase_model(script).parse(text))))
    return {at for at in range(1, len(text)) if at not in edges and text[at] != " "}


@cache
def _phrase_model(script: str) -> Any:
    import budoux  # only subtitles in these scripts need it

    return getattr(budoux, f"load_default_{_PHRASE_MODELS[script]}_parser")()
