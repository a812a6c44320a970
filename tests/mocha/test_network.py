"""Random networks: the streaming paths against the ones that train."""

import numpy as np
import pytest
import torch

from simulst.models.mocha.adapter import Mocha
from simulst.models.mocha.config import Architecture
from simulst.models.mocha.features import LogMel
from simulst.models.mocha.network import Network
from simulst.models.mocha.pieces import END, Pieces
from simulst.models.mocha.search import Search
from simulst.settings import ResolvedSettings
from simulst.streaming.cascade import Track
from simulst.streaming.stream import ChunkedStream
from simulst.task import Task
from tests.support.sounds import noise, run, speech, text_of, timeline

PIECES = Pieces.learn(["ab ba abba baba", "b a aa bb"], 16)
VARIANTS = {
    "hard": {"chunks": (1,)},
    "chunk": {"chunks": (3,)},
    "look-back": {"chunks": (0,)},
    "adaptive": {"chunks": (8,), "adaptive": True},
    "look-ahead": {"chunks": (2,), "look_ahead": 2},
    "heads": {"chunks": (2, 6)},
    "soft": {"monotonic": False},
}
MONOTONIC = [name for name in VARIANTS if name != "soft"]


@pytest.fixture(autouse=True)
def _no_gradients():
    with torch.no_grad():
        yield


def network_of(seed=0, **shape):
    """Its stops are saturated, and its sentences end now and then."""
    torch.manual_seed(seed)
    sizes = {"width": 16, "layers": 2, "feed_forward": 16, "left_frames": 5, "decoder_width": 16}
    network = Network(Architecture(**sizes, **shape), len(PIECES)).eval()
    for name, weight in network.named_parameters():
        if name.startswith(("recurrence", "readout", "head", "attention.stop.key")):
            weight *= 6
    network.head.bias.zero_()
    network.head.bias[END] = 0.3
    network.attention.stop.gain.fill_(3e3)
    network.attention.stop.offset.fill_(-5e2)
    return network


def pieces_of(sequence, sizes=(1, 7, 2, 30, 3)):
    start = 0
    while start < len(sequence):
        for size in sizes:
            if start < len(sequence):
                yield sequence[start : start + size]
            start += size


def test_features_do_not_depend_on_how_audio_is_divided():
    audio, extractor = speech(0, 2), LogMel(40)
    parts = [extractor.push(part) for part in pieces_of(audio, (1, 159, 700, 3000))]
    np.testing.assert_allclose(np.concatenate(parts), LogMel(40).push(audio), atol=1e-4)
    assert sum(map(len, parts)) == 200


@pytest.mark.parametrize("kind", ["conformer", "lstm"])
def test_chunked_encoding_equals_whole_with_bounded_state(kind):
    encoder = network_of(encoder=kind).encoder
    mels = torch.from_numpy(LogMel(40).push(speech(0, 16)))
    state, frames, sizes = None, [], []
    for part in pieces_of(mels.unflatten(0, (-1, 8))):
        encoded, _, state = encoder(part.flatten(0, 1)[None], state)
        frames.append(encoded)
        sizes.append(sum(tensor.numel() for past in state[1:] for tensor in past))
    torch.testing.assert_close(torch.cat(frames, dim=1), encoder(mels[None]).frames, atol=1e-4, rtol=0)
    assert max(sizes) == sizes[2]


def test_the_volume_does_not_matter():
    encoder = network_of().encoder
    loud, quiet = (
        encoder(torch.from_numpy(LogMel(40).push(gain * speech(0.4, 4.4)))[None]).frames for gain in (1, 0.1)
    )
    torch.testing.assert_close(loud[:, 20:], quiet[:, 20:], atol=1e-2, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_soft_and_hard_paths_agree_at_saturation(variant):
    compared = []
    for seed in range(6):
        network, frames = network_of(seed, **VARIANTS[variant]), torch.randn(1, 100, 16)
        emissions, hard_logits = decode_in_pieces(network, frames)
        tokens, stops = (list(each) for each in zip(*emissions[: unguarded(emissions)], strict=True))
        soft_logits, log_alpha = network.teacher_forced(frames, torch.tensor([100]), torch.tensor([tokens]))
        torch.testing.assert_close(soft_logits[0], hard_logits[: len(tokens)], atol=1e-3, rtol=0)
        assert variant == "soft" or log_alpha[0].argmax(dim=1).tolist() == stops
        compared += tokens[:-1]
    assert len(compared) > 20
    assert variant == "soft" or END in compared


def decode_in_pieces(network, frames):
    search, emissions, logits = Search(network), [], []

    def end_every_fifth(_module, _input, output):
        logits.append(output)
        return output.index_fill(1, torch.tensor(END), 1e3 if len(logits) % 5 == 0 else -1e3)

    with network.head.register_forward_hook(end_every_fifth):
        for part in pieces_of(frames[0]):
            search.extend(part[None])
            emissions += search.emissions(final=False)
        emissions += search.emissions(final=True)
    return emissions, torch.cat(logits)


def unguarded(emissions):
    """How many came before the search first pushed its head on, which training never does."""
    for count, (_, frame) in enumerate(emissions, 1):
        if sum(each.frame == frame for each in emissions[:count]) == 12:
            return count
    return len(emissions)


def stream_of(network):
    settings = ResolvedSettings(chunk_s=0.25, max_window_s=10)
    runner = Mocha(None, network, PIECES).optimize_for_inference("float32")
    return ChunkedStream([Track("de", runner.policy(Task.of("en", "de"), settings))], settings)


@pytest.mark.parametrize("variant", MONOTONIC)
def test_output_so_far_never_depends_on_later_audio(variant):
    network = network_of(**VARIANTS[variant])
    first, second = (
        [
            commit
            for commit in run(stream_of(network), np.concatenate([speech(0, 8), later]))
            if commit.audio_time <= 8
        ]
        for later in (speech(8, 10), noise(2, 0.9))
    )
    assert first
    assert timeline(first) == timeline(second)


def test_a_head_that_never_stops_keeps_only_its_chunk():
    network = network_of(chunks=(3,))
    network.attention.stop.offset.fill_(-1e9)
    search = Search(network)
    for _ in range(20):
        search.extend(torch.randn(1, 50, 16))
        assert list(search.emissions(final=False)) == []
    assert search._memory.values.shape[1] == 2


@pytest.mark.parametrize("variant", ["chunk", "soft"])
def test_a_model_that_never_stops_talking_is_cut_short(variant):
    network = network_of(**VARIANTS[variant])
    network.attention.stop.offset.fill_(1e9)
    network.head.bias[PIECES.sentence("a")[0]] = 1e9
    assert 0 < len(text_of(run(stream_of(network), speech(0, 1)))) < 200
