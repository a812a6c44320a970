"""`simulst batch` against `simulst translate` on each file and against faster-whisper, into English.

The folder comes from make_talks.py. Languages are detected. Our times are those of whole commands;
faster-whisper's includes loading its model, but not its imports or the conversion of the weights.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

from benchmark_peer import run_peer

from simulst.audio.recording import Recording
from simulst.evaluation import report
from simulst.evaluation.manifest import read_manifest
from simulst.evaluation.talks import group_into_talks
from simulst.outputs.events import read_events
from simulst.task import Task

TASK = Task.of(None, "en")
WAYS = ("batch", "batch --streams 1", "batch --simultaneous", "translate", "faster-whisper")


def run_ours(way: str, folder: Path, recordings: list[Path], logs: Path) -> float:
    commands: list[list[object]] = [[*way.split(), folder, "-o", logs, "--format", "jsonl"]]
    if way == "translate":
        commands = [[way, path, "-o", logs / f"{path.stem}.en.jsonl"] for path in recordings]
    began_s = perf_counter()
    for command in commands:
        line = [sys.executable, "-m", "simulst", *map(str, command), "--to", "en", "--model", "whisper-small"]
        subprocess.run(line, check=True, capture_output=True)
    return perf_counter() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python", type=Path, default=Path(sys.executable), help="see run_peer.py")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    arguments = parser.parse_args()
    talks = group_into_talks(read_manifest(arguments.folder / "talks.tsv"))
    audio_s = 0.0
    for talk in talks:
        with Recording(talk.audio) as recording:
            audio_s += recording.duration_s or 0
    print(f"{len(talks)} files, {audio_s / 60:.1f} minutes\n")
    print("| Way | Seconds | Times real time | chrF |\n|---|---|---|---|")
    for way in arguments.ways:
        if way == "faster-whisper":
            scores, seconds = run_peer(arguments.peer_python, way, talks, TASK)
        else:
            with tempfile.TemporaryDirectory() as logs:
                seconds = run_ours(way, arguments.folder, [talk.audio for talk in talks], Path(logs))
                events = [read_events(Path(logs, f"{talk.audio.stem}.en.jsonl")) for talk in talks]
            scores = report.of_logs(talks, events, TASK)
        print(f"| {way} | {seconds:.0f} | {audio_s / seconds:.1f} | {scores['chrf']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
