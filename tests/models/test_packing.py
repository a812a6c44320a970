import os
import subprocess
import sys

import pytest
import torch

from simulst.decoding import cpu_linear
from tests.support.sounds import ROOT

pytestmark = pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="int8 needs AVX2")


def check_int8_against_float32():
    torch.manual_seed(0)
    linear = torch.nn.Linear(256, 64).requires_grad_(False)
    linear.weight[0] = 0.1  # with the row of ones, the largest sums there can be
    rows = [torch.randn(5, 256) * torch.logspace(-2, 2, 5)[:, None], torch.ones(1, 256), torch.zeros(1, 256)]
    inputs, fast = torch.cat(rows), cpu_linear.Int8Linear(linear)
    errors = (fast(inputs) - linear(inputs)).norm(dim=1) / linear(inputs).norm(dim=1)
    assert errors.max() < 0.025
    assert torch.equal(fast(inputs[2:3]), fast(inputs)[2:3])
    outlying = torch.randn(50, 256).index_fill(1, torch.tensor([0]), 30)
    assert (fast(outlying) - linear(outlying)).std() < 0.05  # inputs of 7 bits would give 0.08


def test_int8_is_close_for_tokens_of_any_size_and_each_is_on_its_own():
    check_int8_against_float32()


def test_so_it_is_without_vnni():
    script = "import torch, tests.models.test_packing as t; torch.cpu.get_capabilities = dict"
    command = [sys.executable, "-c", f"{script}; t.check_int8_against_float32()"]
    subprocess.run(command, check=True, cwd=ROOT, env=os.environ | {"FBGEMM_ENABLE_INSTRUCTIONS": "AVX2"})


@pytest.mark.skipif(not cpu_linear.has_bfloat16(), reason="needs bfloat16 instructions")
@pytest.mark.parametrize("tokens", [1, 5, 40])
def test_the_lean_copy_is_close_with_and_without_gelu(tokens):
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(256, 67).requires_grad_(False), torch.randn(tokens, 256)
    expected = linear(inputs)
    lean, inputs = cpu_linear.WeightOnlyInt8Linear(linear.bfloat16()), inputs.bfloat16()
    torch.testing.assert_close(lean(inputs).float(), expected, atol=0.02, rtol=0)
    activated = cpu_linear.with_gelu(lean, inputs).float()
    torch.testing.assert_close(activated, torch.nn.functional.gelu(expected), atol=0.02, rtol=0)


@pytest.mark.parametrize("missing", ["_reorder_linear_weight", "_linear_pointwise"])
def test_without_a_private_operator_a_layer_stays_as_it_is(monkeypatch, missing):
    monkeypatch.setattr(torch.ops.mkldnn, missing, None)
    network = torch.nn.Sequential(torch.nn.Linear(64, 64))
    cpu_linear.pack_linears(network, kind=type("Untried", (cpu_linear.PackedLinear,), {}))
    assert type(network[0]) is torch.nn.Linear
