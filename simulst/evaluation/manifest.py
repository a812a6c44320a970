"""Our manifest: a table of `audio offset duration source target`."""

import os
from collections.abc import Iterable
from pathlib import Path

from simulst.errors import SimulstError, read_text, writing
from simulst.evaluation.talks import Segment, parse_seconds
from simulst.tables import parse_table

_REQUIRED = ("audio", "offset", "duration", "target")


def read_manifest(path: Path) -> list[Segment]:
    rows = parse_table(path, read_text(path), lambda names: names.issuperset(_REQUIRED))
    if rows is None:
        raise SimulstError(f"{path} has no header. Start it with: audio, offset, duration, source, target.")
    # "#talk.wav" is a row that was commented out, unless there is such a file.
    rows = [
        (place, row)
        for place, row in rows
        if row.get("audio", "")[:1] != "#" or (path.parent / row["audio"]).exists()
    ]
    if not rows:
        raise SimulstError(f"{path} has no rows. Add one for each sentence.")
    return [_segment(path.parent, place, row) for place, row in rows]


def _segment(folder: Path, place: str, row: dict[str, str]) -> Segment:
    if empty := [name for name in _REQUIRED if not row.get(name)]:
        raise SimulstError(f"{place}: no {empty[0]}. Fill it in, or remove the row.")
    offset_s, duration_s = (parse_seconds(row[name], name, place) for name in ("offset", "duration"))
    source, target = (" ".join(row.get(name, "").split()) for name in ("source", "target"))
    return Segment(folder / row["audio"].replace("\\", "/"), offset_s, duration_s, source, target, place)


def write_manifest(path: Path, segments: Iterable[Segment]) -> None:
    """Recordings are named from the manifest's folder, so that the two can move together."""
    lines = ["audio\toffset\tduration\tsource\ttarget"]
    for segment in segments:
        audio = Path(os.path.relpath(segment.audio.resolve(), path.parent.resolve())).as_posix()
        texts = (" ".join(text.split()) for text in (segment.source, segment.target))
        lines.append("\t".join([audio, f"{segment.offset_s:.3f}", f"{segment.duration_s:.3f}", *texts]))
    with writing(path):
        path.write_text("\n".join(lines) + "\n", encoding="utf-8")
