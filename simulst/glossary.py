"""Glossary files: a list of terms, or a spreadsheet."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from simulst.errors import SimulstError, read_text
from simulst.tables import parse_table
from simulst.task import Term

_PAIR_SEPARATOR = re.compile(r"\t|;|=>|->|→|=")
_SPOKEN_COLUMNS, _WRITTEN_COLUMNS = ("spoken", "source", "term"), ("written", "target", "translation")


def read_glossary(path: Path) -> tuple[Term, ...]:
    text = read_text(path, limit_mb=0.25)
    rows = parse_table(path, text, _is_header)
    entries = _listed(path, text) if rows is None else (_named_cells(row) for _, row in rows)
    pairs = ([" ".join(cell.split()) for cell in cells if cell.strip("`\t ")] for cells in entries)
    return tuple(dict.fromkeys(Term(*reversed(pair)) for pair in pairs if pair))


def _is_header(names: set[str]) -> bool:
    return not names.isdisjoint(_SPOKEN_COLUMNS) and not names.isdisjoint(_WRITTEN_COLUMNS)


def _named_cells(row: dict[str, str]) -> list[str]:
    return [
        next((row[name] for name in names if name in row), "")
        for names in (_SPOKEN_COLUMNS, _WRITTEN_COLUMNS)
    ]


def _listed(path: Path, text: str) -> Iterator[list[str]]:
    """One `term` or `spoken = written` a line."""
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip().startswith("#"):
            continue
        if line.count('"') % 2 and re.search(r'(?:^|[,;=\t])\s*"', line):
            raise SimulstError(f"{path}, line {number}: a quote is not closed. Close or remove it.")
        cells = _PAIR_SEPARATOR.split(line)
        if len(cells) == 1 and path.suffix.lower() == ".csv":
            cells = next(csv.reader([line], skipinitialspace=True))
        cells = [cell.strip().strip('"') for cell in cells if cell.strip()]
        if len(cells) > 2:
            raise SimulstError(
                f"{path}, line {number}: {len(cells)} entries. Write one 'term' or "
                "'spoken = written' a line, or name the columns spoken and written."
            )
        yield cells
