"""The parallel forms against the paper's sequential definitions."""

import pytest
import torch

from simulst.models.mocha.alignment import chunk_weights, first_alignment, look_back_weights, next_alignment

FRAMES, TOKENS = 2000, 3


def energies_of(kind):
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(TOKENS, FRAMES, generator=generator, dtype=torch.float64)
    past = torch.arange(FRAMES) >= torch.tensor([[600], [1300], [1900]])
    behind = torch.arange(FRAMES) < torch.tensor([[0], [550], [1250]])
    return {
        "initial": noise - 6,
        "step": 30 * (2 * past - 1) + noise,
        "high behind the head": 100 * (2 * (past | behind) - 1) + noise,
        "random": 20 * noise - 50,
    }[kind].requires_grad_()


def sequential_alpha(energies):
    previous, rows = [1.0] + [0.0] * (FRAMES - 1), []
    for stops, passes in zip(energies.sigmoid(), (-energies).sigmoid(), strict=True):
        q, row = 0.0, []
        for stop, keep_going, arriving in zip(stops.unbind(), passes.unbind(), previous, strict=True):
            q = q + arriving
            row.append(stop * q)
            q = keep_going * q
        rows.append(torch.stack(previous := row))
    return torch.stack(rows)


def parallel_log_alpha(energies):
    rows = [first_alignment(1, energies.shape[1], energies.device)]
    for row in energies:
        rows.append(next_alignment(rows[-1], row[None]))
    return torch.cat(rows[1:])


def sequential_beta(alpha, energies, width, look_ahead=0):
    beta = torch.zeros_like(alpha)
    for stop in range(FRAMES):
        chunk = slice(max(0, stop - width + 1), stop + look_ahead + 1)
        beta[:, chunk] += alpha[:, stop, None] * energies[:, chunk].softmax(dim=1)
    return beta


def assert_same_with_gradients(actual, expected, inputs):
    probe = torch.randn(expected.shape, generator=torch.Generator().manual_seed(1), dtype=torch.float64)
    torch.testing.assert_close(actual, expected, atol=1e-8, rtol=0)
    gradients = (
        torch.autograd.grad((each * probe).sum(), inputs, retain_graph=True) for each in (actual, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)


@pytest.mark.parametrize("kind", ["initial", "step", "high behind the head", "random"])
def test_the_expected_alignment_equals_its_definition(kind):
    energies = energies_of(kind)
    expected = sequential_alpha(energies)
    assert expected[-1].sum() > 0.5
    assert_same_with_gradients(parallel_log_alpha(energies).exp(), expected, [energies])


@pytest.mark.parametrize("kind", ["initial", "high behind the head"])
@pytest.mark.parametrize(("width", "look_ahead"), [(1, 0), (2, 0), (8, 2), (FRAMES, 0)])
def test_chunk_weights_equal_their_definition(kind, width, look_ahead):
    stops, chunk_energies = energies_of(kind), energies_of("random")
    log_alpha = parallel_log_alpha(stops)
    actual = (
        look_back_weights(log_alpha, chunk_energies)
        if width == FRAMES
        else chunk_weights(log_alpha.exp(), chunk_energies, width, look_ahead)
    )
    expected = sequential_beta(log_alpha.exp(), chunk_energies, width, look_ahead)
    assert_same_with_gradients(actual, expected, [stops, chunk_energies])
