"""Tables as editors and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from simulst.errors import SimulstError

_DELIMITERS = "\t;,|"
_QUOTED = re.compile(r'"(?:[^"]|"")*"')
_COMMENT = re.compile(r"#(?:[\s#]|$)")  # but "#2.wav" and "#MeToo" are data

Row = tuple[str, dict[str, str]]
"""The file and line, for messages, and the cells by their column's name in lower case."""


def parse_table(path: Path, text: str, is_header: Callable[[set[str]], bool]) -> list[Row] | None:
    """The rows below the header, or None if there is none. What separates its names separates all cells."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        for delimiter in _DELIMITERS:
            names = [cell.strip().strip('"').strip().lower() for cell in line.split(delimiter)]
            if is_header(set(names)):
                return list(_rows(path, lines, index + 1, delimiter, names))
    return None


def _rows(path: Path, lines: list[str], first: int, delimiter: str, names: list[str]) -> Iterator[Row]:
    # Tab-separated files are often unquoted, and then a sentence may begin with a quote mark.
    quoted = delimiter != "\t" or all(
        _QUOTED.fullmatch(cell.strip()) for line in lines[first:] for cell in line.split("\t") if '"' in cell
    )
    reader = csv.reader(
        io.StringIO(re.sub(rf'" +(?=[{delimiter}]|$)', '"', "\n".join(lines[first:]), flags=re.MULTILINE)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    start = first + 1  # the line on which the next row begins
    try:
        for cells in ([cell.strip() for cell in row] for row in reader):
            place, start = f"{path}, line {start}", first + reader.line_num + 1
            is_comment = (
                cells and cells[0].startswith("#") and (not any(cells[1:]) or _COMMENT.match(cells[0]))
            )
            if not any(cells) or is_comment or [cell.lower() for cell in cells] == names:
                continue
            if any(cells[len(names) :]):
                raise SimulstError(
                    f"{place}: more cells than the header's {len(names)}. Remove the stray separator."
                )
            yield place, dict(zip(names, cells, strict=False))
    except csv.Error as error:
        raise SimulstError(f"{path}, line {start}: {error}. Look for an unclosed quote.") from None
