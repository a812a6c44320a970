"""Models that misbehave."""

from itertools import count

import numpy as np
import pytest

from tests.support.scripted import ScriptedModel, bursts, numbered, open_stream
from tests.support.sounds import run, text_of

WORDS, GAPS = numbered(12)
AUDIO, TEXT = bursts(len(WORDS), GAPS), "".join(WORDS).strip()
PAPER = {"cut": "earliest", "alignment": "z-score", "hold_last_word": True}


class AlwaysLate(ScriptedModel):
    def frame_of(self, number, heard, frames):
        return frames - 1


class Mute(ScriptedModel):
    def answer(self, request, heard):
        return []


class StopsAfterASentence(ScriptedModel):
    def answer(self, request, heard):
        tokens = [*request.prefix, *super().answer(request, heard)]
        end = next(
            (index + 1 for index, (_, piece) in enumerate(tokens) if piece.endswith(b".")), len(tokens)
        )
        return tokens[len(request.prefix) : end]


class RepeatsItsSentence(StopsAfterASentence):
    def answer(self, request, heard):
        answer = super().answer(request, heard)
        sentence = [*request.prefix, *answer]
        return answer + sentence * 40 if sentence and sentence[-1][1].endswith(b".") else answer


class Babbles(ScriptedModel):
    serial = count()

    def answer(self, request, heard):
        return [(-1, f" x{next(self.serial)}".encode()) for _ in range(100)]


@pytest.mark.parametrize("policy", [{}, {"cut": "earliest"}])
def test_the_cap_translates_what_the_cutoff_never_released(policy):
    assert text_of(run(open_stream(AlwaysLate(WORDS), **policy), AUDIO)) == TEXT


def test_an_hour_without_a_commit_stays_bounded_and_is_reported(caplog):
    model, minute = Mute([]), bursts(150)
    stream = open_stream(model)
    assert [commit for _ in range(60) for commit in stream.push(minute)] + stream.finish() == []
    lengths = [length for length, _ in model.requests]
    assert max(lengths) <= 12 * 16000
    assert len(lengths) < 1.3 * 3600
    assert np.mean(lengths[-600:]) == pytest.approx(np.mean(lengths[:600]), rel=0.1)
    assert "from 0.0 s" in caplog.messages[0]
    assert float(caplog.messages[-1].split()[-2]) == pytest.approx(stream.audio_time, abs=3)


@pytest.mark.parametrize("policy", [{}, {"rule": "offline"}, PAPER])
def test_a_stall_loses_no_speech(policy, caplog):
    assert text_of(run(open_stream(StopsAfterASentence(WORDS), **policy), AUDIO)) == TEXT
    assert not caplog.messages


def test_a_stall_ends_long_before_the_cap():
    commits = run(open_stream(StopsAfterASentence(WORDS), max_window_s=60), AUDIO)
    assert max(commit.audio_time - commit.start for commit in commits) < 6


class GoesOnIfMade(StopsAfterASentence):
    def answer(self, request, heard):
        return (ScriptedModel if request.min_new_tokens else StopsAfterASentence).answer(self, request, heard)


def test_insisting_keeps_the_context_and_spares_the_wait():
    def delay(**settings):
        commits = run(open_stream(GoesOnIfMade(WORDS), **settings), AUDIO)
        assert text_of(commits) == TEXT
        return max(commit.audio_time - commit.start for commit in commits)

    assert delay(insist_s=1) < delay() - 0.9


def test_sound_that_is_not_speech_is_no_reason_to_insist():
    class Invents(ScriptedModel):
        def answer(self, request, heard):
            return super().answer(request, heard) or [(-1, b" Bye!")] * request.min_new_tokens

    hum = 0.04 * np.resize([1, -1], 5 * 16000)
    stream = open_stream(Invents(WORDS), gate=True, insist_s=1, pause_s=3)
    assert text_of(run(stream, np.concatenate([bursts(6), hum]))) == "".join(WORDS[:6]).strip()


def test_a_model_that_is_made_to_go_on_may_not_repeat_itself():
    class Echoes(StopsAfterASentence):
        def answer(self, request, heard):
            return super().answer(request, heard) or [
                (number, b" again") for number, _ in request.prefix[: request.min_new_tokens]
            ]

    assert text_of(run(open_stream(Echoes(WORDS), insist_s=1), AUDIO)) == TEXT


def test_an_earlier_sentence_is_not_copied_at_the_end():
    class Copies(ScriptedModel):
        def answer(self, request, heard):
            answer = super().answer(request, heard)
            return [*answer, *request.prefix[:4]] if request.is_final else answer

    stream = open_stream(Copies(WORDS), insist_s=1, context_s=10, max_window_s=20)
    assert text_of(run(stream, bursts(12, GAPS))) == "".join(WORDS[:12]).strip()


class EndsWhereTheAudioDoes(ScriptedModel):
    """Its full stops are tokens of their own, and every answer ends in one."""

    def answer(self, request, heard):
        tokens = [*request.prefix]
        for number in sorted(heard.keys() - {number for number, _ in request.prefix}):
            if tokens and tokens[-1][1] != b"." and self.words[number - 1].endswith("."):
                tokens.append((number - 1, b"."))
            tokens.append((number, self.words[number].rstrip(".").encode()))
        ending = [(tokens[-1][0], b".")] if tokens and tokens[-1][1] != b"." else []
        return tokens[len(request.prefix) :] + ending


def test_a_full_stop_for_the_end_of_the_audio_is_withheld_but_its_word_is_not():
    def translated(**settings):
        return run(open_stream(EndsWhereTheAudioDoes(WORDS, prob=0.5), cutoff_s=0, **settings), AUDIO)

    assert text_of(translated()).count(".") > 20
    commits = translated(doubt_s=0.01)
    assert text_of(commits) == TEXT
    assert commits[0].text == "w0 w1"


def test_a_loop_is_cut_and_the_next_sentence_appears():
    assert text_of(run(open_stream(RepeatsItsSentence(WORDS)), AUDIO)) == TEXT


@pytest.mark.parametrize(
    "said", ["No, no, no, I won't.", "go go go go go go go go now.", "I have a dream. I have a dream."]
)
def test_a_spoken_repetition_survives(said):
    words = [f" {word}" for word in said.split()]
    assert text_of(run(open_stream(ScriptedModel(words)), bursts(len(words)))) == said


def test_a_model_that_never_stops_cannot_hang_the_stream():
    model = Babbles([])
    run(open_stream(model, max_history_tokens=16), AUDIO)
    assert len(model.requests) < 6 * len(AUDIO) / 16000


def test_without_punctuation_the_window_is_still_cut():
    words = [f" w{number}" for number in range(200)]
    model = ScriptedModel(words)
    commits = run(open_stream(model), bursts(200))
    assert text_of(commits) == "".join(words).strip()
    assert len(model.requests) <= commits[-1].audio_time + 1  # no extra step, so the cap was never reached


@pytest.mark.parametrize(
    "preamble",
    ["Sure! Here is the translation:", "Translation:", "The German translation of the audio is:\n\n"],
)
def test_a_preamble_is_dropped(preamble):
    class Chatty(ScriptedModel):
        def answer(self, request, heard):
            opening = [] if request.prefix else [(-1, f" {word}".encode()) for word in preamble.split(" ")]
            return opening + super().answer(request, heard)

    assert text_of(run(open_stream(Chatty(WORDS)), AUDIO)) == TEXT


@pytest.mark.parametrize("said", ["Sure! Here is the plan: wait.", "The translation of this word is: cat."])
def test_speech_that_resembles_a_preamble_stays(said):
    words = [f" {word}" for word in said.split()]
    assert text_of(run(open_stream(ScriptedModel(words), cutoff_s=4), bursts(len(words)))) == said


def test_a_preamble_that_the_speaker_said_stays():
    words = [" Machine", " translation:", " a", " short", " history."]
    assert text_of(run(open_stream(ScriptedModel(words), chunk_s=3), bursts(5))) == "".join(words).strip()


def test_a_loop_inside_a_word_is_cut_but_a_long_number_is_not():
    words = [" 1000000000000", " euros", " H" + "ah" * 20]
    assert text_of(run(open_stream(ScriptedModel(words)), bursts(3))) == "1000000000000 euros"


@pytest.mark.parametrize("scale", [1, 0.1])
def test_an_ending_that_does_not_attend_to_the_audio_is_dropped(scale):
    class SignsOff(ScriptedModel):
        def answer(self, request, heard):
            return [*super().answer(request, heard), (-1, b" Thanks"), (-1, b" for"), (-1, b" watching!")]

        def share_of(self, number):
            return scale * (0.1 if number < 0 else 0.2 if number == 8 else 0.6)  # word 8 is weak, but real

    assert text_of(run(open_stream(SignsOff(WORDS), min_attention=0.25), AUDIO)) == TEXT


def test_a_stall_is_noticed_although_the_kept_text_wanders_to_the_newest_audio():
    class Wanders(StopsAfterASentence):
        def decode_one(self, request):
            self.last_kept = (
                request.prefix[-1][0] if request.prefix and request.prefix[-1][1].endswith(b".") else None
            )
            return super().decode_one(request)

        def frame_of(self, number, heard, frames):
            return frames - 1 if number == self.last_kept else heard.get(number, 0)

    assert text_of(run(open_stream(Wanders(WORDS)), AUDIO)) == TEXT
