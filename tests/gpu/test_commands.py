"""The commands on a GPU, with the trained miniatures."""

import csv
import shutil

import pytest
import soundfile

from tests.support.command import simulst
from tests.support.simulated_cuda import SimulatedCuda
from tests.support.sounds import decoded, pcm

pytestmark = pytest.mark.parametrize("family", ["phi4", "qwen3-omni"])


@pytest.fixture
def run(card, miniature, family):
    def command(*arguments, **options):
        flags = [
            "--from",
            "en",
            "--to",
            "de",
            "--model",
            miniature(family),
            "--cutoff",
            0.4,
            "--max-window",
            12,
        ]
        module = "tests.support.simulated_cuda" if isinstance(card, SimulatedCuda) else "simulst"
        done = simulst(*arguments, *flags, module=module, **options)
        assert done.returncode == 0
        assert "on cuda" in done.stderr
        assert "Warning" not in done.stderr
        return done.stdout.strip()

    return command


@pytest.fixture
def talk(shared, tmp_path_factory):
    """As WAV, since a bare GPU image lacks PyAV."""
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    soundfile.write(path, *soundfile.read(shared / "speech/dates-en-de.flac", dtype="int16"))
    return path


@pytest.fixture
def sentences(shared):
    with (shared / "speech/dates-en-de.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_translate_makes_no_error_as_on_the_cpu(run, talk, sentences):
    assert run("translate", talk) == " ".join(row["target"] for row in sentences)


def test_so_does_live(run, talk, sentences):
    audio = decoded(talk)[: round(16000 * float(sentences[1]["offset"]))]
    assert run("live", "-", stdin=pcm(audio)) == sentences[0]["target"]


def test_so_does_batch(run, talk, sentences, tmp_path):
    for name in "abc":
        shutil.copy(talk, tmp_path / f"{name}.wav")
    run("batch", tmp_path, "-o", tmp_path, "--format", "txt", "--simultaneous", "--streams", 3)
    texts = [path.read_text("utf-8").strip() for path in tmp_path.glob("*.de.txt")]
    assert texts == [" ".join(row["target"] for row in sentences)] * 3
