"""Run a full-size Phi-4 with random weights, written in the published shards, on the CPU.

First through the command. Then one step is held against stock transformers in float32: in bfloat16, our
logits and attention rows may be no further from those than stock transformers' own are, within a margin.
It takes 11 GB of disk and 20 GB of memory.
"""

import argparse
import csv
import gc
import json
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file

from simulst import Settings, read_audio
from simulst.models import download, loading
from simulst.models.hardware import Hardware
from simulst.models.reference import reference_runner
from simulst.samples import to_samples
from simulst.streaming.request import DecodeRequest
from simulst.task import Task

ROOT = Path(__file__).parents[1]
PUBLISHED, SAMPLE = ROOT / "tests/published/phi4", ROOT / "docs/samples/italian.ogg"
_INDEX = "model.safetensors.index.json"
_MARGIN = 1.5


def write_checkpoint(folder: Path, tokenizer: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    homes, shards = json.loads((PUBLISHED / _INDEX).read_text())["weight_map"], defaultdict(list)
    with (PUBLISHED / "tensors.derived.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            shards[homes[row["published"]]].append((row["published"], [*map(int, row["shape"].split("x"))]))
    torch.manual_seed(0)
    for shard, tensors in shards.items():
        save_file({name: _random_tensor(name, shape) for name, shape in tensors}, folder / shard)
    shutil.copy(tokenizer, folder / "tokenizer.json")
    for name in (_INDEX, "config.json"):
        shutil.copy(PUBLISHED / name, folder)


def _random_tensor(name: str, shape: list[int]) -> torch.Tensor:
    values = torch.randn(shape, dtype=torch.bfloat16)
    if name.endswith(("global_mean", "global_invstd")):
        return 0.05 * values + (15 if name.endswith("mean") else 0.3)
    if len(shape) == 1:
        return 0.05 * values + name.endswith("weight")
    return values.mul_(values[0].numel() ** -0.5 * (0.1 if "lora_B" in name else 1))


def one_step(folder: Path, dtype: Any, is_stock: bool) -> dict[str, np.ndarray]:
    card, logits = download.identify(str(folder)), []
    model, _ = loading.read(card, Hardware.find("cpu", dtype))
    runner: Any = reference_runner(model, dtype) if is_stock else model.optimize_for_inference(dtype)
    session = runner.open(Task.of("it", "en"), card.family.resolve(Settings()))
    audio = np.concatenate(list(read_audio(SAMPLE)))[: to_samples(8.5)]
    prefix = tuple(runner.vocabulary.encode("Please check the number and dial again. The password does not"))
    runner.model.network.lm_head.register_forward_hook(lambda *call: logits.append(call[2].float().numpy()))
    (hypothesis,) = runner.decode([DecodeRequest(session, audio, prefix, max_new_tokens=1)])
    return {"logits": logits[0].flatten(), "attention": hypothesis.attention}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the checkpoint is written, unless it is there")
    parser.add_argument("tokenizer", type=Path, help="the published tokenizer.json")
    arguments = parser.parse_args()
    if not (arguments.folder / "config.json").exists():
        write_checkpoint(arguments.folder, arguments.tokenizer)
    options = [
        "--to",
        "en",
        "--device",
        "cpu",
        "--dtype",
        "bfloat16",
        "--chunk",
        "5",
        "--set",
        "max_new_tokens=8",
    ]
    command = [sys.executable, "-m", "simulst", "translate", SAMPLE, "--model", arguments.folder, *options]
    subprocess.run(list(map(str, command)), check=True)

    results = []
    for dtype, is_stock in (("float32", True), ("bfloat16", True), ("bfloat16", False)):
        results.append(one_step(arguments.folder, dtype, is_stock))
        gc.collect()
    exact, *rounded = results
    is_within = True
    for name, expected in exact.items():
        stock, ours = (np.linalg.norm(each[name] - expected) / np.linalg.norm(expected) for each in rounded)
        print(f"{name}: relative error {ours:.4f}; stock transformers in bfloat16 {stock:.4f}")
        is_within &= bool(ours <= _MARGIN * stock)
    sys.exit(not is_within)


if __name__ == "__main__":
    main()
