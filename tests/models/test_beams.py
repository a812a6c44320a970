import pytest
import torch

from simulst.decoding.beam_search import decode_with_beams
from simulst.decoding.greedy import Answer

STOP = 0
# The chances of tokens 0 to 3 after each text. The likeliest first token leads nowhere.
CHANCES = {(): [0, 0.6, 0.4, 0], (1,): [0.3, 0.3, 0.2, 0.2], (2,): [0, 0, 0.1, 0.9], (2, 3): [0.9, 0.1, 0, 0]}


class Table:
    """Reads each text back from the slots, as attention would."""

    def __init__(self):
        self.cache = {}

    def feed(self, feeds):
        texts = []
        for feed in feeds:
            self.cache |= {(feed.row, slot): token for slot, token in enumerate(feed.tokens, feed.start)}
            texts += [
                tuple(self.cache[feed.row, slot] for slot in branch) for branch in feed.branches or [()]
            ]
        return (torch.tensor([CHANCES.get(text, [0.25] * 4) for text in texts]) + 1e-9).log()


def test_beams_find_what_greedy_decoding_misses_and_respect_each_limit():
    table, answers = (
        Table(),
        [Answer([9, 9], (), limit=5), Answer([9], (), limit=1), Answer([9], (), limit=2)],
    )
    paths = decode_with_beams(table, answers, [STOP], None, width=2)
    assert [(answer.tokens, answer.ended) for answer in answers] == [
        ([2, 3], True),
        ([1], False),
        ([2, 3], False),
    ]
    assert answers[0].chances == pytest.approx([0.4, 0.9])
    assert [[table.cache[row, slot] for slot in path] for row, path in enumerate(paths)] == [[2, 3], [], [2]]


def test_no_beam_stops_while_it_owes_tokens():
    answer = Answer([9], (), limit=5, least=3)
    decode_with_beams(Table(), [answer], [STOP], None, width=2)
    assert answer.tokens[:3] == [2, 3, 1]
