"""Hold the runner against the plain transformers recipe in float32, on the same talks.

Whisper's stand-in padding and 16- or 8-bit weights are lossy; this measures what they cost and gain.
"""

import argparse
import json
from pathlib import Path

from simulst import Model, Settings, load_model
from simulst.evaluation import report, runs
from simulst.evaluation.manifest import read_manifest
from simulst.evaluation.talks import group_into_talks
from simulst.models import download, loading
from simulst.models.hardware import Hardware
from simulst.models.reference import reference_runner
from simulst.task import Task


def load(name: str, path: str) -> Model:
    if path != "plain":
        return load_model(name, dtype=path)
    card = download.identify(name)
    return Model(card, reference_runner(*loading.read(card, Hardware.find(precision="float32"))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="LANG:MANIFEST", help="spoken language and manifest")
    parser.add_argument("--to", default="en")
    parser.add_argument("--model", default="whisper-small")
    parser.add_argument("--paths", nargs="+", default=["plain", "float32", "bfloat16", "int8"])
    parser.add_argument("--offline", action="store_true", help="translate each segment whole")
    arguments = parser.parse_args()
    translate = runs.translate_segments if arguments.offline else runs.stream_talk

    for path in arguments.paths:
        model, results = load(arguments.model, path), []
        for language, _, manifest in (entry.partition(":") for entry in arguments.sets):
            task, talks = Task.of(language, arguments.to), group_into_talks(read_manifest(Path(manifest)))
            results.append(
                report.of_runs(talks, [translate(model, task, Settings(), t) for t in talks], task)
            )
        keys = ("chrf", "bleu", "real_time_factor", *([] if arguments.offline else ["long_yaal"]))
        means = {key: round(sum(result[key] for result in results) / len(results), 3) for key in keys}
        print(json.dumps({"path": path, **means}), flush=True)


if __name__ == "__main__":
    main()
