"""Each kind of hard speech, on a scripted model that errs as Whisper does."""

from dataclasses import replace

import numpy as np
import pytest

from simulst.streaming.commit import Word
from simulst.streaming.english import is_foreign, with_digit_strings
from simulst.streaming.level import Leveller
from tests.support.scripted import ScriptedModel, bursts, open_stream
from tests.support.sounds import run, silence, text_of, tone


def spaced(text):
    return [f" {word}" for word in text.split()]


class JumpsToNumbers(ScriptedModel):
    """Bursts 2 to 4 are "two hundred", "forty" and "seven", and become one numeral as far as heard."""

    def answer(self, request, heard):
        parts = [number for number in sorted(heard) if 2 <= number <= 4]
        self.words[2] = f" {sum((200, 40, 7)[number - 2] for number in parts)}"
        return [token for token in super().answer(request, heard) if token[0] not in (3, 4)]


@pytest.mark.parametrize("chunk_s", [1, 0.5])
@pytest.mark.parametrize("offset_s", np.arange(0, 1, 0.2))
def test_a_number_waits_for_its_end_wherever_the_chunk_ends(chunk_s, offset_s):
    stream = open_stream(JumpsToNumbers(spaced("You have _ _ _ messages.")), gate=True, chunk_s=chunk_s)
    audio = np.concatenate([silence(offset_s), bursts(6, {2: 0.5, 3: 0.5})])
    assert text_of(run(stream, audio)) == "You have 247 messages."


def test_a_number_that_ends_the_speech_is_not_kept_waiting():
    stream = open_stream(ScriptedModel(spaced("Room 12")), gate=True)
    assert text_of(stream.push(bursts(2, {1: 2.2}))) == "Room 12"


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("Call eight zero zero five. Now", "Call 8005. Now"),
        ("Nine one one", "911"),
        ("one two three go", "one two three go"),
        ("three two one", "three two one"),
        ("press one, one, one or two two", "press one, one, one or two two"),
    ],
)
def test_a_string_of_digits_is_written_as_one(said, written):
    words = list(with_digit_strings([Word(text, n, n + 1) for n, text in enumerate(spaced(said))]))
    assert "".join(word.text for word in words).strip() == written
    assert (words[0].start, words[-1].end) == (0, len(said.split()))


def test_a_full_stop_is_not_written_twice():
    assert text_of(run(open_stream(ScriptedModel(spaced("Done. . . Next"))), bursts(4))) == "Done. Next"


def test_a_hesitation_flushes_the_words_but_keeps_their_sentence():
    model = ScriptedModel(spaced("The satellite sends it back."))
    commits = run(open_stream(model, gate=True, cutoff_s=2), bursts(5, {1: 2.5}))
    assert [commit.text for commit in commits] == ["The satellite", " sends it back."]
    assert commits[0].audio_time <= 2
    assert model.requests[-1][1] == 2  # tokens of the prefix


@pytest.mark.parametrize("rule", ["attention", "offline"])
def test_the_model_hears_long_pauses_shortened_and_the_words_keep_their_times(rule):
    model = ScriptedModel([f" w{n}" for n in range(40)])
    commits = run(open_stream(model, gate=True, rule=rule), bursts(40, dict.fromkeys(range(39), 2.08)))
    starts = [word.start for commit in commits for word in commit.words]
    assert starts == pytest.approx(list(0.08 + 2.4 * np.arange(40)), abs=0.1)
    assert max(count for count, _ in model.requests) <= 12 * 16000
    assert rule != "offline" or len(model.requests) < 5


def test_a_quiet_speaker_is_raised_but_the_noise_between_speakers_is_not():
    levels, probs = (0.5, 0.001, 0.01, 0.001, 0.5), (1, 0, 1, 0, 1)
    leveller = Leveller()
    peaks = [
        np.abs(leveller(tone(1, level=level), np.full(16000, prob, np.float32)))
        for level, prob in zip(levels, probs, strict=True)
    ]
    assert [np.max(each[2000:]) for each in peaks[:3]] == pytest.approx([0.5, 0.001, 0.5], rel=0.05)
    assert np.max(peaks[4]) <= 1.001


ENGLISH, ITALIAN = (
    "This is what we said to all of them.",
    "Questo lo abbiamo detto proprio a tutti loro ieri.",
)
TRANSLATED = "That is what we told every one of you."


class KeepsToEnglish(ScriptedModel):
    """Where its window holds English, it skips the Italian turn, or writes it down as it is."""

    turn, skips = range(0), False

    def answer(self, request, heard):
        tokens = super().answer(request, heard)
        if all(number in self.turn for number in heard):
            return tokens
        italian = {n: word.encode() for n, word in zip(self.turn, spaced(ITALIAN), strict=True)}
        return [(n, italian.get(n, piece)) for n, piece in tokens if not (self.skips and n in italian)]


@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize(("rule", "place"), [("attention", 1), ("offline", 0), ("offline", 1)])
def test_a_turn_in_another_language_is_translated(rule, place, skips, caplog):
    sentences = [ENGLISH, "And here it goes on for a while longer."]
    sentences.insert(place, TRANSLATED)
    model = KeepsToEnglish(spaced(" ".join(sentences)))
    model.turn, model.skips = range(9 * place, 9 * place + 9), skips
    stream = open_stream(
        model, gate=True, into_english=True, rule=rule, context_s=20, max_window_s=28, cutoff_s=0.1
    )
    assert text_of(run(stream, bursts(27, {8: 0.7, 17: 0.7}))) == " ".join(sentences)
    assert not caplog.messages


def test_speech_that_stays_in_its_language_is_reported_with_its_times(caplog):
    stream = open_stream(ScriptedModel(spaced(ITALIAN)), into_english=True)
    assert text_of(run(stream, np.concatenate([silence(1), bursts(9)]))) == ITALIAN
    assert caplog.messages == ["The speech from 1.2 s to 4.7 s seems not to be translated."]


@pytest.mark.parametrize(
    ("text", "foreign"),
    [
        (ITALIAN, True),
        ("Привет.", True),
        (ENGLISH, False),
        ("Anna Maria Rossi, Banca Italia.", False),
        ("Virtual tours provide a technical solution.", False),
    ],
)
def test_english_is_told_from_other_languages_but_not_by_names(text, foreign):
    assert is_foreign(text) == foreign


def test_speech_after_a_sound_that_silences_the_model_is_not_lost():
    class Stumped(ScriptedModel):
        def decode_one(self, request):
            hypothesis = super().decode_one(request)
            is_stumped = 0 in self.hear(request.source)
            return (
                replace(hypothesis, tokens=(), probs=(), attention=hypothesis.attention[:1])
                if is_stumped
                else hypothesis
            )

    said = "This comes after the cough, and must not be lost."
    assert text_of(run(open_stream(Stumped(spaced(f"_ {said}")), gate=True), bursts(11, {0: 0.8}))) == said


class UnsureOfTheLanguage(ScriptedModel):
    """Until it has heard 2 s, it takes the first word for English."""

    def decode_one(self, request):
        is_unsure = len(request.source) < 2 * 16000
        self.words[0] = " Acid" if is_unsure else " You"
        return replace(super().decode_one(request), language_in_doubt=is_unsure)


@pytest.mark.parametrize("chunk_s", [1, 0.6])
def test_a_sentence_waits_until_its_language_is_known(chunk_s):
    stream = open_stream(UnsureOfTheLanguage(spaced("_ have been expelled from here.")), chunk_s=chunk_s)
    assert text_of(run(stream, bursts(6))) == "You have been expelled from here."


def test_a_language_that_stays_in_doubt_delays_only_the_first_words():
    class NeverSure(ScriptedModel):
        def decode_one(self, request):
            return replace(super().decode_one(request), language_in_doubt=True)

    stream = open_stream(NeverSure(spaced("a b c d e f g h i j k l m n o p")))
    assert [commit.audio_time for commit in stream.push(bursts(16))] == [4, 5, 6]
