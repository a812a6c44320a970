"""What the Python API takes, and what it refuses."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

from simulst import Settings, SimulstError
from tests.support.sounds import pcm, run, speech, text_of


def transcribe(model, blocks, **options):
    stream = model.stream(source="it", target="it", **options)
    return text_of(
        [commit for block in blocks for commit in stream.push(block)] + stream.finish()
    ), stream.audio_time


def test_bytes_at_another_rate_may_be_divided_anywhere(whisper):
    data = pcm(soxr.resample(speech(0, 3.2), 16000, 44100))
    whole = transcribe(whisper, [data], sample_rate=44100)
    assert "numero" in whole[0]
    assert whole[1] == pytest.approx(3.2, abs=1e-3)
    assert (
        transcribe(whisper, [data[n : n + 999] for n in range(0, len(data), 999)], sample_rate=44100) == whole
    )


def test_streams_of_one_model_may_be_in_different_threads(whisper):
    clips = [[speech(0, 3.2)], [speech(3.2, 8.5)], [speech(15, 18)]]
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda clip: transcribe(whisper, clip), clips))
    assert together == [transcribe(whisper, clip) for clip in clips]


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(32767 * speech(0, 1), "full scale"), (np.zeros((100, 2)), "mono"), (np.zeros(9, np.int32), "int32")],
)
def test_samples_that_would_be_misheard_are_refused(whisper, samples, cause):
    with pytest.raises(SimulstError, match=cause):
        whisper.stream(target="en").push(samples)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"glossary": [("a", "b")]}, "Term"),
        ({"glossary": {"a": "b"}}, "Term"),
        ({"glossary": map(str, range(10**9))}, "over 10000"),
        ({"context": "caf\udce9"}, "UTF-8"),
        ({"source": 3}, "string"),
        ({"settings": "x.toml"}, "from_toml"),
        ({"settings": {"chunk": 1}}, "chunk_s"),
        ({"sample_rate": 48}, "hertz"),
    ],
)
def test_a_wrong_argument_is_named(whisper, arguments, cause):
    with pytest.raises(SimulstError, match=cause):
        whisper.stream(target="en", **arguments)


def test_the_natural_forms_of_arguments_are_taken(whisper, tmp_path):
    (tmp_path / "x.toml").write_text("chunk_s = 4")
    assert Settings.from_toml(str(tmp_path / "x.toml")).chunk_s == 4
    stream = whisper.stream(target="en", context=None, glossary="Asterisk", settings={"chunk_s": 4})
    assert len(run(stream, speech(0, 3.2))) == 1
