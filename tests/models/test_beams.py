import math
import random

import pytest

from simulst.decoding.beam_search import BeamSearch
from simulst.decoding.generation import Generation, n_slots
from simulst.decoding.logits import Suppress

STOP = 0
# The probs of tokens 0 to 3 after each text. The likeliest first token leads nowhere.
PROBS = {(): [0, 0.6, 0.4, 0], (1,): [0.3, 0.3, 0.2, 0.2], (2,): [0, 0, 0.1, 0.9], (2, 3): [0.9, 0.1, 0, 0]}


def search(prompt, probs_after=lambda text: PROBS.get(text, [0.25] * 4), beams=2, **limits):
    """Reads each text back from the slots, as attention would. Also returns the size of each pass."""
    generation, cache, texts, sizes = Generation(prompt, [STOP], beams=beams, **limits), {}, {}, []
    beam_search = BeamSearch(generation)
    while beam_search.is_open:
        fed, predictions = beam_search.next_pass()
        cache |= dict(enumerate(fed.tokens, fed.start))
        texts |= {slot: tuple(map(cache.get, seen)) for slot, seen in enumerate(fed.beam_slots, fed.start)}
        sizes.append(len(fed.tokens))
        candidates = []
        for prediction in predictions:
            probs = enumerate(probs_after(texts[prediction.log_slot]))
            allowed = [(p, token) for token, p in probs if token != STOP or prediction.mask != Suppress.STOP]
            total = sum(p for p, _ in allowed)
            candidates.append(
                [(math.log(p / total + 1e-9), token) for p, token in sorted(allowed, reverse=True)]
            )
        beam_search.accept(candidates)
    return generation, [cache[slot] for slot in generation.slots], sizes


@pytest.mark.parametrize(
    ("limit", "tokens", "ended", "fed"),
    [(5, [2, 3], True, [2, 3]), (1, [1], False, []), (2, [2, 3], False, [2])],
)
def test_beams_find_what_greedy_decoding_misses_and_respect_the_limit(limit, tokens, ended, fed):
    generation, path, _ = search([9, 9], max_new_tokens=limit)
    assert (generation.tokens, generation.ended, path) == (tokens, ended, fed)
    assert generation.probs == pytest.approx([0.4, 0.9] if limit > 1 else [0.6])


def test_no_beam_stops_while_it_owes_tokens():
    assert search([9], max_new_tokens=5, min_new_tokens=3)[0].tokens[:3] == [2, 3, 1]


def test_a_draft_that_is_right_saves_passes():
    def sure(text):
        return [0.94 if token == (3, 1, 2, STOP)[len(text)] else 0.02 for token in range(4)]

    assert search([9, 9], sure, max_new_tokens=8)[2] == [2, 1, 1, 1]
    assert search([9, 9], sure, max_new_tokens=8, draft=(3, 1, 2))[2] == [5]
    assert search([9, 9], sure, max_new_tokens=8, draft=(1, 1, 2))[2] == [5, 1, 2]


@pytest.mark.parametrize("seed", range(40))
def test_no_draft_changes_the_result_or_overruns_the_cache(seed):
    def probs_after(text):
        rng = random.Random(f"{seed} {text}")
        return [rng.random() ** 4 + 1e-3 for _ in range(5)]

    rng = random.Random(seed)
    beams, limit = rng.randint(2, 4), rng.randint(1, 10)
    plain, path, plain_sizes = search([9], probs_after, beams, max_new_tokens=limit)
    draft = tuple(token if rng.random() < 0.7 else rng.randint(1, 4) for token in [*plain.tokens, 1, 2])
    drafted, drafted_path, sizes = search([9], probs_after, beams, max_new_tokens=limit, draft=draft)
    assert (drafted.tokens, drafted.probs, drafted.ended) == (plain.tokens, plain.probs, plain.ended)
    assert drafted_path == path
    assert len(sizes) <= len(plain_sizes)
    assert sum(sizes) <= 1 + n_slots(beams, limit)


@pytest.mark.parametrize("room", [0, -3])
def test_a_prompt_that_fills_the_decoder_gets_no_continuation(room):
    generation, _, sizes = search([9, 9], max_new_tokens=room)
    assert (generation.tokens, sizes) == ([], [])
