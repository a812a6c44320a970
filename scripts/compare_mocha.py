"""Train each kind of attention on the demo corpus for the same number of steps, and score it.

Each model is trained with `simulst train` and scored with `simulst eval`. Run it again to resume.
"""

import argparse
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

VARIANTS = {
    "w4": "chunks = [4]",
    "soft": "monotonic = false",
    "w1": "chunks = [1]",
    "w2": "chunks = [2]",
    "w8": "chunks = [8]",
    "look-back": "chunks = [0]",
    "adaptive": "chunks = [16]\nadaptive = true",
    "look-ahead": "chunks = [4]\nlook_ahead = 2",
    "heads": "chunks = [2, 16]",
}


def simulst(command: str, *arguments: object) -> str:
    line = [sys.executable, "-m", "simulst", command, "--from", "en", "--to", "de", *map(str, arguments)]
    return subprocess.check_output(line, text=True)


def measure(corpus: Path, folder: Path, steps: int, name: str) -> str:
    model, config = folder / name, folder / f"{name}.toml"
    config.write_text(f"[model]\n{VARIANTS[name]}\n[training]\nsteps = {steps}\nvalidations = 5\n")
    simulst(
        "train", "--config", config, "--train", corpus / "train.tsv", "--dev", corpus / "dev.tsv", "-o", model
    )
    segments, new_voice, talk = (
        json.loads(simulst("eval", corpus / manifest, "--model", model, "--json", *options))
        for manifest, *options in (("test.tsv", "--offline"), ("new-voice.tsv", "--offline"), ("test.tsv",))
    )
    cells = (segments["bleu"], new_voice["bleu"], talk["bleu"])
    return f"| {name} | {' | '.join(f'{cell:.1f}' for cell in cells)} | {talk['long_yaal']:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="from make_demo_corpus.py")
    parser.add_argument("folder", type=Path, help="for the models")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--jobs", type=int, default=1, help="models at a time")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    print("| Attention | BLEU, segments | New voice | Whole talk | LongYAAL, s |\n|---|---|---|---|---|")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for row in pool.map(
            partial(measure, arguments.corpus, arguments.folder, arguments.steps), arguments.variants
        ):
            print(row, flush=True)


if __name__ == "__main__":
    main()
