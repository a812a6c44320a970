from dataclasses import replace

import numpy as np
import pytest

from simulst.streaming.attention import history, rules
from simulst.streaming.attention.alignment import Alignment, peak_frames, z_scored_frames


def aligned(text, kept=0, ended=False, positions=None):
    """`text` has a | between tokens."""
    pieces = [piece.encode() for piece in text.split("|")]
    positions = np.array(positions or range(len(pieces)))
    return Alignment(tuple(range(len(pieces))), pieces, positions, np.ones(len(pieces)), kept, ended)


def test_the_first_late_token_stops_the_commit_even_if_later_ones_are_early():
    assert rules.before_cutoff(aligned("a| b| c| d", kept=1, positions=[9, 1, 8, 2]), cutoff_sample=8) == 2


@pytest.mark.parametrize(
    ("prob", "last_draft", "end"), [(0.95, (), 4), (0.4, (), 2), (0.4, (1, 2), 4), (0.4, (9, 2), 2)]
)
def test_a_doubtful_token_waits_longer_unless_the_last_step_agrees(prob, last_draft, end):
    alignment = replace(aligned("a| b| c| d", kept=1, positions=[0, 30, 10, 40]), probs=(0.9, prob, 0.99))
    assert rules.before_doubt(alignment, 50, 30, last_draft) == end


@pytest.mark.parametrize(
    ("mark", "prob", "length", "pause", "end"),
    [
        (".", 0.9, 1000, 0, 2),
        (".", 0.3, 9000, 0, 2),
        (".", 0.9, 9000, 0, 3),
        (".", 0.3, 1000, 5000, 2),
        (".", 0.9, 1000, 5000, 3),
        ("...", 0.9, 9000, 5000, 2),
    ],
)
def test_an_ending_must_be_sure_and_either_old_or_followed_by_a_pause(mark, prob, length, pause, end):
    alignment = replace(aligned(f"a| b|{mark}", ended=True), probs=(1, 1, prob))
    assert rules.before_false_ending(alignment, length, pause) == end


def test_only_whole_words_are_committed():
    alignment = aligned("Am| zwe|iten| Mai")
    assert [rules.whole_words(alignment, end) for end in range(5)] == [0, 1, 1, 3, 3]
    assert [rules.whole_words(alignment, end, hold_last_word=True) for end in range(5)] == [0, 0, 1, 1, 3]


def test_local_agreement_commits_the_common_prefix():
    assert rules.local_agreement(aligned("a| b| c| d", kept=1), last_draft=(1, 2, 9)) == 3


@pytest.mark.parametrize(("source_words", "end"), [(2, 0), (4, 1), (5, 3), (99, 4)])
def test_wait_k_stays_k_words_behind(source_words, end):
    assert rules.wait_k(aligned("Am| zwe|iten| Mai"), source_words, k=3) == end


def test_a_sentence_stays_until_the_next_has_a_committed_word():
    alignment = aligned("Dr|.| No| kam|.| Er| ging|.| Wir")
    assert [history.after_sentences(alignment, committed, "de") for committed in (5, 6, 9)] == [
        [],
        [5],
        [5, 8],
    ]


def test_fixed_words_history_keeps_the_last_words():
    assert history.before_last_words(aligned("a| b|b| c| d| e"), committed=5, count=2)[-1] == 3


def attention_with_a_sink():
    attention = np.full((4, 10), 0.01, np.float32)
    attention[:, 0] = [0.6, 0.61, 0.59, 0.6]
    attention[[0, 1, 3], [2, 5, 8]] = 0.2
    attention[2, 9] = 0.011
    return attention


def test_z_scores_remove_a_sink():
    assert z_scored_frames(attention_with_a_sink())[[0, 1, 3]].tolist() == [2, 5, 8]


def test_a_token_without_a_peak_takes_its_words_position():
    assert z_scored_frames(attention_with_a_sink())[2] == 9
    assert peak_frames(attention_with_a_sink(), [(0, 1), (1, 3), (3, 4)]).tolist() == [2, 5, 5, 8]
