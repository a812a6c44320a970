"""`simulst eval`"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from simulst.cli.messages import needing_extra, say
from simulst.cli.options import StreamOptions, studies_one_language, takes_stream_options
from simulst.cli.talks import AudioFolder, Manifest, References, read_talks, run_and_score
from simulst.errors import SimulstError
from simulst.evaluation.talks import Talk
from simulst.files import write_stdout

_ROWS = {
    "bleu": ("BLEU", "{:.1f}"),
    "chrf": ("chrF", "{:.1f}"),
    "word_error_rate": ("Word error rate", "{:.1f} %"),
    "long_yaal": ("LongYAAL", "{:.2f} s"),
    "long_yaal_computation_aware": ("LongYAAL with computing time", "{:.2f} s"),
    "real_time_factor": ("Real-time factor", "{:.3f}"),
    "median_step_ms": ("Median step", "{:.0f} ms"),
    "p95_step_ms": ("95th-percentile step", "{:.0f} ms"),
    "peak_memory_gb": ("Peak memory", "{:.2f} GB"),
    "peak_gpu_memory_gb": ("Peak GPU memory", "{:.2f} GB"),
    "stepping": ("Stepping", "{}"),
    "segments": ("Segments", "{}"),
    "empty_segments": ("Empty segments", "{}"),
}


@studies_one_language
@takes_stream_options
def evaluate(
    manifest: Manifest,
    options: StreamOptions,
    references: References = None,
    audio_folder: AudioFolder = None,
    offline: Annotated[
        bool, Option("--offline", help="Translate each segment whole, as a reference.")
    ] = False,
    live: Annotated[
        bool, Option("--live", help="Step as 'live' does: less often than --chunk if the model is late.")
    ] = False,
    logs: Annotated[
        Path | None, Option(metavar="DIR", help="Run no model: score DIR/<recording>.jsonl, or this one log.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object instead of a table.")] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Keep hypotheses, logs, scores and settings here."),
    ] = None,
) -> None:
    """Measure quality, latency and speed on recordings with references.

    $ simulst eval talks.tsv --from it --to en -o run
    $ simulst eval talks.tsv --from en --to de --model phi4 --cutoff 0.8 --json
    """
    settings, task = options.settings(), options.task
    if live and (offline or logs):
        raise SimulstError("--live runs the model as a stream. Leave out --offline and --logs.")
    if not logs:
        options.check([settings])
    talks = read_talks(manifest, references, audio_folder, task)
    with needing_extra("eval"):
        from simulst.evaluation import report, runs, scores
    scores.check_scorer(task.target.code)
    if output:
        report.prepare_folder(
            output, inputs=[path for path in (manifest, references, *options.input_files) if path]
        )
    if logs:
        from simulst.outputs.events import read_events

        events = [read_events(path, task.target.tag) for path in _log_paths(logs, talks)]
        result = report.of_logs(talks, events, task, output)
    else:
        runs.check_recordings(talks)
        model = options.load([settings])
        stepping: runs.Stepping = "live" if live else "segments" if offline else "file"
        result = run_and_score(model, task, settings, talks, stepping, "Streaming", output)
    if output:
        arguments = " ".join(scores.omnisteval_arguments(task.target.code))
        say(f"Wrote {output}. To score it again, run there: omnisteval {arguments}")
    if as_json:
        write_stdout(f"{json.dumps(result)}\n")
    else:
        _tabulate(result)


def _log_paths(logs: Path, talks: Sequence[Talk]) -> list[Path]:
    if not logs.is_file():
        return [logs / f"{talk.name}.jsonl" for talk in talks]
    if len(talks) > 1:
        raise SimulstError(
            f"{logs} is one log for {len(talks)} recordings. Give a folder with a log for each."
        )
    return [logs]


def _tabulate(result: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table("Measure", Column("Value", justify="right"), box=None)
    for key, (title, form) in _ROWS.items():
        if result.get(key) is not None:
            table.add_row(title, form.format(result[key]))
    Console(highlight=False).print(table)
