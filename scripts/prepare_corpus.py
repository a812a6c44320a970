"""Turn a downloaded MuST-C, CoVoST 2 or LibriSpeech split into a manifest.

mustc        en-de/data/train/txt/train.yaml
covost       covost_v2.en_de.train.tsv, as its get_covost_splits.py writes it, with --clips
librispeech  one or more folders such as LibriSpeech/train-clean-100
"""

import argparse
import csv
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from simulst.audio.recording import Recording
from simulst.errors import SimulstError, read_text
from simulst.evaluation.manifest import write_manifest
from simulst.evaluation.segmentation import read_segmentation
from simulst.evaluation.talks import Segment


def mustc(segmentation: Path, arguments: argparse.Namespace) -> Iterator[Segment]:
    sources, targets = (
        read_segmentation(segmentation, segmentation.with_suffix(f".{code}")) for code in ("en", arguments.to)
    )
    for source, target in zip(sources, targets, strict=True):
        if target.target:
            yield replace(target, source=source.target)


def covost(table: Path, arguments: argparse.Namespace) -> Iterator[Segment]:
    lines = read_text(table).split("\n")
    for row in csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE, escapechar="\\"):
        yield from whole_file(arguments.clips / row["path"], row["sentence"], row["translation"])


def librispeech(folder: Path, _arguments: argparse.Namespace) -> Iterator[Segment]:
    for transcript in sorted(folder.rglob("*.trans.txt")):
        for name, _, text in (line.partition(" ") for line in read_text(transcript).splitlines()):
            yield from whole_file(transcript.with_name(f"{name}.flac"), text.lower(), text.lower())


def whole_file(audio: Path, source: str, target: str) -> Iterator[Segment]:
    """Nothing for a clip that is empty, as some of Common Voice's are."""
    try:
        with Recording(audio) as recording:
            if recording.duration_s and target.strip():
                yield Segment(audio, 0, recording.duration_s, source, target)
    except SimulstError as error:
        print(f"Left out: {error}", file=sys.stderr)


def main() -> None:
    readers = {reader.__name__: reader for reader in (mustc, covost, librispeech)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus", choices=readers)
    parser.add_argument("inputs", nargs="+", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MANIFEST")
    parser.add_argument("--to", default="de", help="MuST-C's target language")
    parser.add_argument("--clips", type=Path, default=Path("clips"), help="Common Voice's folder of MP3s")
    arguments = parser.parse_args()
    try:
        segments = [each for path in arguments.inputs for each in readers[arguments.corpus](path, arguments)]
        if not segments:
            raise SimulstError(f"{arguments.inputs[0]} gave no segments. See --help for what to name.")
        write_manifest(arguments.output, segments)
    except SimulstError as error:
        parser.exit(1, f"Error: {error}\n")
    except KeyError as error:
        parser.exit(1, f"Error: the table has no column {error}. Give one from get_covost_splits.py.\n")
    print(f"{len(segments)} segments, {sum(each.duration_s for each in segments) / 3600:.1f} hours")


if __name__ == "__main__":
    main()
