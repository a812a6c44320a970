from hypothesis import given, settings
from hypothesis import strategies as st
from omnisteval import alignment

from simulst.evaluation.scorer import align_sequences

# Few letters, so that ties are common.
TEXTS = st.lists(st.text("abc", max_size=3) | st.sampled_from(".,。"), max_size=25)


@settings(max_examples=300)
@given(TEXTS, TEXTS, st.booleans())
def test_words_are_paired_exactly_as_omnisteval_pairs_them(reference, hypothesis, by_character):
    sides = [[alignment.Word(text, n) for n, text in enumerate(texts)] for texts in (reference, hypothesis)]
    assert align_sequences(*sides, by_character) == alignment.align_sequences(*sides, by_character)
