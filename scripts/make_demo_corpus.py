"""Make a synthetic English-German speech corpus from nothing but espeak-ng.

Writes train.tsv, dev.tsv, test.tsv (one talk of nine minutes) and new-voice.tsv (a voice that the
others lack), with their recordings. No sentence occurs twice in the corpus.
"""

import argparse
import io
import random
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import soundfile
import soxr
from announcements import Pair, announcement

from simulst.evaluation.manifest import write_manifest
from simulst.evaluation.talks import Segment
from simulst.samples import SAMPLE_RATE, to_samples, to_seconds

VOICES = [
    f"{accent}+{variant}"
    for accent in ("en-us", "en-gb", "en-gb-x-rp")
    for variant in ("m1", "m2", "m3", "m7", "f1", "f2", "f3", "f5")
]
NEW_VOICE = "en-us+f4"
SENTENCES_PER_RECORDING = 150


def distinct_sentences(rng: random.Random) -> Iterator[Pair]:
    seen = set()
    while True:
        if (pair := announcement(rng)) not in seen:
            seen.add(pair)
            yield pair


def speak(text: str, voice: str, rng: random.Random) -> np.ndarray:
    speed, pitch = rng.randint(150, 190), rng.randint(35, 65)
    command = ["espeak-ng", "--stdout", "-z", "-v", voice, "-s", str(speed), "-p", str(pitch), text]
    samples, rate = soundfile.read(io.BytesIO(subprocess.check_output(command)))
    return rng.uniform(0.3, 0.9) * soxr.resample(samples, rate, SAMPLE_RATE)


def record(path: Path, pairs: Sequence[Pair], voices: Sequence[str]) -> list[Segment]:
    rng, segments = random.Random(path.name), []
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as recording:
        for english, german in pairs:
            recording.write(np.zeros(to_samples(rng.uniform(0.15, 0.8))))
            speech = speak(english, rng.choice(voices), rng)
            segments.append(
                Segment(path, to_seconds(recording.frames), to_seconds(len(speech)), english, german)
            )
            recording.write(speech)
    return segments


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recordings", type=int, default=40, help="for training, of 150 sentences each")
    arguments = parser.parse_args()
    if not shutil.which("espeak-ng"):
        parser.exit(1, "Error: espeak-ng is not installed. Install the package of that name.\n")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    sentences = distinct_sentences(random.Random(0))
    splits = {
        "test": (1, VOICES),
        "new-voice": (1, [NEW_VOICE]),
        "dev": (1, VOICES),
        "train": (arguments.recordings, VOICES),
    }
    with ThreadPoolExecutor(4) as pool:
        for name, (count, voices) in splits.items():
            paths = [arguments.folder / f"{name}-{number}.flac" for number in range(1, count + 1)]
            texts = [list(islice(sentences, SENTENCES_PER_RECORDING)) for _ in paths]
            recordings = pool.map(record, paths, texts, [voices] * count)
            write_manifest(arguments.folder / f"{name}.tsv", (s for each in recordings for s in each))


if __name__ == "__main__":
    main()
