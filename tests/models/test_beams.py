import math

import pytest

from simulst.decoding.beam_search import BeamSearch
from simulst.decoding.generation import Generation
from simulst.decoding.logits import Suppress

STOP = 0
# The probs of tokens 0 to 3 after each text. The likeliest first token leads nowhere.
PROBS = {(): [0, 0.6, 0.4, 0], (1,): [0.3, 0.3, 0.2, 0.2], (2,): [0, 0, 0.1, 0.9], (2, 3): [0.9, 0.1, 0, 0]}


def search(prompt, **limits):
    """Reads each text back from the slots, as attention would."""
    generation, cache = Generation(prompt, [STOP], beams=2, **limits), {}
    beams = BeamSearch(generation)
    while beams.is_open:
        fed, predictions = beams.next_pass()
        cache |= dict(enumerate(fed.tokens, fed.start))
        candidates = []
        for slots, prediction in zip(fed.beam_slots or [()], predictions, strict=True):
            probs = enumerate(PROBS.get(tuple(map(cache.get, slots)), [0.25] * 4))
            allowed = [(p, token) for token, p in probs if token != STOP or prediction.mask != Suppress.STOP]
            total = sum(p for p, _ in allowed)
            candidates.append(
                [(math.log(p / total + 1e-9), token) for p, token in sorted(allowed, reverse=True)]
            )
        beams.accept(candidates)
    return generation, [cache[slot] for slot in generation.slots]


@pytest.mark.parametrize(
    ("limit", "tokens", "ended", "fed"),
    [(5, [2, 3], True, [2, 3]), (1, [1], False, []), (2, [2, 3], False, [2])],
)
def test_beams_find_what_greedy_decoding_misses_and_respect_the_limit(limit, tokens, ended, fed):
    generation, path = search([9, 9], max_new_tokens=limit)
    assert (generation.tokens, generation.ended, path) == (tokens, ended, fed)
    assert generation.probs == pytest.approx([0.4, 0.9] if limit > 1 else [0.6])


def test_no_beam_stops_while_it_owes_tokens():
    assert search([9], max_new_tokens=5, min_new_tokens=3)[0].tokens[:3] == [2, 3, 1]
