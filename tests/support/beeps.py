"""A language of beeps, which a MoChA model learns in seconds. Each sentence ends with the same beep."""

import random

import numpy as np
import soundfile

from simulst.evaluation.manifest import write_manifest
from simulst.evaluation.talks import Segment
from tests.support.sounds import silence, tone

HERTZ = {"eins": 300, "zwei": 800, "drei": 1700, "Ende.": 3500}
RECIPE = """
[model]
mels = 16
width = 32
layers = 1
heads = 2
feed_forward = 32
left_frames = 8
decoder_width = 32
energy_width = 16

[training]
batch_s = 20
learning_rate = 2e-2
time_masks = 0
band_masks = 0
validations = 2
dev_segments = 10
"""


def write_talk(manifest, sentences, seed):
    rng, parts, segments = random.Random(seed), [silence(0.3)], []
    for _ in range(sentences):
        words, start = [*rng.choices(list(HERTZ)[:-1], k=rng.randint(1, 3)), "Ende."], sum(map(len, parts))
        parts += [part for word in words for part in (tone(0.3, HERTZ[word]), silence(0.15))]
        span = (start / 16000, (sum(map(len, parts)) - start) / 16000)
        segments.append(Segment(manifest.with_suffix(".wav"), *span, " ".join(words), " ".join(words)))
        parts.append(silence(rng.uniform(0.1, 0.5)))
    soundfile.write(manifest.with_suffix(".wav"), np.concatenate(parts), 16000)
    write_manifest(manifest, segments)
    return " ".join(segment.target for segment in segments)
