"""The cut on scripted alignments; positions are in tenths of a second."""

import numpy as np
import pytest

from simulst.streaming.attention.cut import earliest_cut, gap_between, quietest
from tests.support.sounds import noise, silence


def gap(dropped, kept):
    found = gap_between(1600 * np.array(dropped), 1600 * np.array(kept))
    return found and (found[0] // 1600, found[1] // 1600)


def test_monotone_sentences():
    assert gap([2, 6, 10, 14], [22, 26, 30]) == (14, 22)


def test_a_final_verb_that_was_spoken_early_does_not_pull_the_cut_back():
    # "I have seen the film yesterday" -> "Ich habe den Film gestern gesehen"
    assert gap([2, 5, 12, 15, 20, 8], [28, 31, 35]) == (20, 28)


def test_a_fronted_adverbial_does_not_push_the_cut_past_withheld_words():
    # "We meet in Bonn on Monday" -> "Am Montag | treffen wir uns in Bonn"
    assert gap([2, 6, 10, 14], [40, 44, 26, 22, 27, 31, 35]) == (14, 22)


def test_one_stray_on_either_side_is_ignored():
    assert gap([2, 6, 10, 14, 18], [0, 26, 30, 34]) == (18, 26)
    assert gap([2, 6, 40, 14, 18], [26, 30, 34, 38]) == (18, 26)


def test_one_word_that_crosses_the_boundary_nearby_is_not_taken_for_a_stray():
    assert gap([2, 6, 10, 18, 22], [14, 26, 30, 34]) is None


@pytest.mark.parametrize(
    ("dropped", "kept"), [([2, 10, 18, 26], [6, 14, 22, 30]), ([2, 6, 10], [20]), ([20, 24], [2, 6, 10])]
)
def test_overlapping_or_too_few_positions_put_the_cut_off(dropped, kept):
    assert gap(dropped, kept) is None


def test_the_cut_falls_in_the_pause():
    audio = np.concatenate([noise(1.3), silence(0.3), noise(1)])
    assert 1.35 < quietest(audio, 8000, 36000) / 16000 < 1.55


def test_the_papers_cut_keeps_what_withheld_tokens_need():
    assert earliest_cut(np.array([40, 44, 22])) == 22
