"""The commands on a GPU, with the trained miniatures."""

import csv

import pytest
import soundfile

from simulst.decoding.cpu_linear import has_bfloat16
from tests.support.command import simulst
from tests.support.simulated_cuda import SimulatedCuda
from tests.support.sounds import decoded, pcm


@pytest.fixture
def run(card, miniature, family):
    def command(*arguments, **options):
        flags = ["--from", "en", "--to", "de", "--model", miniature(family)]
        flags += ["--cutoff", 0.4, "--max-window", 12]
        is_simulated = isinstance(card, SimulatedCuda)
        if is_simulated and not has_bfloat16():  # emulating it takes several times as long
            flags += ["--dtype", "float32"]
        module = "tests.support.simulated_cuda" if is_simulated else "simulst"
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


@pytest.mark.parametrize("family", ["phi4", "qwen3-omni"])
def test_translate_makes_no_error_as_on_the_cpu(card, run, talk, sentences):
    count = 7 if isinstance(card, SimulatedCuda) else len(sentences) - 1  # seven fill three windows
    soundfile.write(talk, before(sentences[count], talk), 16000)
    assert run("translate", talk) == " ".join(row["target"] for row in sentences[:count])


def before(sentence, talk):
    return decoded(talk)[: round(16000 * float(sentence["offset"]))]


@pytest.mark.parametrize("family", ["phi4"])
def test_so_does_live(run, talk, sentences):
    assert run("live", "-", stdin=pcm(before(sentences[1], talk))) == sentences[0]["target"]


@pytest.mark.parametrize("family", ["qwen3-omni"])
def test_so_does_batch(run, talk, sentences, tmp_path):
    counts = (2, 3, 4)
    for count in counts:
        soundfile.write(tmp_path / f"{count}.wav", before(sentences[count], talk), 16000)
    run("batch", tmp_path, "-o", tmp_path, "--format", "txt", "--simultaneous", "--streams", 3)
    for count in counts:
        expected = " ".join(row["target"] for row in sentences[:count])
        assert (tmp_path / f"{count}.de.txt").read_text("utf-8").strip() == expected
