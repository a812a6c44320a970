"""Real speech on which the engine, not the model, can go wrong."""

import csv
import re

import pytest

import simulst
from tests.support.sounds import ROOT, decoded, run, text_of

FOLDER = ROOT.parent / "shared/hard-speech"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="needs the recordings in ../shared")


def cases():
    lines = (FOLDER / "cases.tsv").read_text("utf-8").splitlines() if FOLDER.is_dir() else []
    return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))


@pytest.fixture(scope="module")
def model():
    return simulst.load_model("whisper-small", device="cpu")


@pytest.mark.parametrize("case", cases(), ids=lambda case: case["audio"])
def test_the_right_words_and_no_others(model, case):
    stream = model.stream(source=case["from"] or None, target=case["to"])
    text = text_of(run(stream, decoded(FOLDER / case["audio"])))
    assert re.search(case["must"], text)
    assert not (case["must_not"] and re.search(case["must_not"], text))
