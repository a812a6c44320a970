"""The little English that the policy knows. It is the only language that Whisper translates into."""

from collections.abc import Iterator, Sequence

import regex

from simulst.streaming.commit import Word

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
NUMBER_WORDS = frozenset(_DIGITS) | frozenset(
    """
    ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen
    twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million
    """.split()  # noqa: SIM905
)
# Nearly every English sentence has one of these. Words that other languages share (a, in, was) are left out.
_COMMON_WORDS = NUMBER_WORDS | frozenset(
    """
    the this that these those there here it its he she they them their his her him you your our my we us i
    is are were be been being have has had does did don doesn didn isn can could would should must might shall
    and but because if when while then than what which who why how where of to for with from by at into about
    over out up down off after before again not never very just only now some any each every more most other
    please thank thanks yes yeah okay well sorry hello goodbye good right really let get got go going know
    think see look like want need make take say said try press enter new first next last time people today
    thing
    """.split()  # noqa: SIM905
)
_FOREIGN_WORDS = frozenset(
    """
    de la le les el los las il lo di del della dal al un una une uno per por para con su sua vous votre et en
    que che non est es pas um uma os und der das den dem ein eine ist nicht sie ich zu het een niet je ik se
    """.split()  # noqa: SIM905
)
_WORD = regex.compile(r"\p{L}+")
_OTHER_SCRIPT = regex.compile(r"[^\P{L}\p{Latin}]{2}")
_SHORT_SENTENCE, _LONG_SENTENCE = 3, 8  # words in lower case
_SPELT_DIGIT = regex.compile(rf"(?i)( ?)({'|'.join(_DIGITS)})([.,;:!?]*)")
_SHORTEST_DIGIT_STRING = 3


def shows_english(text: str) -> bool:
    return not _COMMON_WORDS.isdisjoint(_WORD.findall(text.lower()))


def is_foreign(text: str) -> bool:
    """Whether a sentence shows no English, and is long or strange enough to tell. Names tell nothing."""
    words = [word for word in _WORD.findall(text)[1:] if word.islower()]
    is_strange = any(word in _FOREIGN_WORDS or not word.isascii() for word in words)
    can_tell = len(words) >= (_SHORT_SENTENCE if is_strange else _LONG_SENTENCE)
    return (can_tell or _OTHER_SCRIPT.search(text) is not None) and not shows_english(text)


def with_digit_strings(words: Sequence[Word]) -> Iterator[Word]:
    """Write "nine one one" as "911". Counting up or down stays in words."""
    run: list[tuple[Word, regex.Match[str]]] = []
    for word in words:
        if match := _SPELT_DIGIT.fullmatch(word.text):
            run.append((word, match))
        if not match or match[3]:
            yield from _as_digit_string(run)
            run = []
        if not match:
            yield word
    yield from _as_digit_string(run)


def _as_digit_string(run: Sequence[tuple[Word, regex.Match[str]]]) -> list[Word]:
    digits = "".join(str(_DIGITS.index(match[2].lower())) for _, match in run)
    if len(digits) < _SHORTEST_DIGIT_STRING or digits in "0123456789" or digits in "9876543210":
        return [word for word, _ in run]
    (first, opening), (last, closing) = run[0], run[-1]
    return [Word(opening[1] + digits + closing[3], first.start, last.end)]
