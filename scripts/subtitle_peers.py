"""Write the subtitles that faster-whisper and stable-ts make with whisper-small and one beam.

Run it with the Python of an environment that has the tools, and not simulst:

    pip install torch torchaudio transformers faster-whisper 'av<19' stable-ts pysubs2
"""

import argparse
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pysubs2
import stable_whisper
from run_peer import convert_weights


def segments_by_tool(model: Any, path: Path, source: str, target: str) -> dict[str, Iterable[Any]]:
    """stable-ts retimes and regroups what faster-whisper decodes, so one decoding serves both."""
    task = "transcribe" if source == target else "translate"
    segments, info = model.transcribe_original(
        str(path), language=source, task=task, vad_filter=True, beam_size=1, word_timestamps=True
    )
    plain = list(segments)
    with patch.object(model, "transcribe_original", return_value=(plain, info)):
        stable = model.transcribe(str(path), language=source, task=task, verbose=None)
    return {"faster-whisper": plain, "stable-ts": stable.segments}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="gets a folder for each tool")
    parser.add_argument(
        "--talk", nargs=3, action="append", required=True, metavar=("FILE", "FROM", "TO"), help="repeatable"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as converted:
        convert_weights(converted)
        model = stable_whisper.load_faster_whisper(converted, device="cpu", compute_type="int8")
    for name, source, target in arguments.talk:
        for tool, segments in segments_by_tool(model, Path(name), source, target).items():
            cues = [{"start": each.start, "end": each.end, "text": each.text} for each in segments]
            path = arguments.folder / tool / f"{Path(name).stem}.{target}.srt"
            path.parent.mkdir(parents=True, exist_ok=True)
            pysubs2.load_from_whisper(cues).save(path)


if __name__ == "__main__":
    main()
