"""Text on the screen as it is committed, or on standard output when that is a pipe."""

import os
import stat
import sys
from contextlib import suppress
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.text import Text

from simulst.errors import SimulstError
from simulst.files import write_stdout
from simulst.outputs.footer import Footer
from simulst.streaming.commit import Commit

_PARAGRAPH_GAP_S = 2.5


class Terminal:
    """Full lines go to the scrollback; the last line, the draft and `status` are redrawn below them."""

    def __init__(self, status: RenderableType) -> None:
        self._status = status
        out = Console(file=sys.stdout)
        self._piped = not sys.stdout.isatty() or out.is_dumb_terminal or out.legacy_windows
        self._console = Console(file=sys.stderr) if self._piped else out
        self._footer = Footer(self._console, self._render, catches_stderr=sys.stderr.isatty())
        # A pipe may lead back to the same screen, where a status line would overwrite the text.
        self._animated = not self._piped or (sys.stderr.isatty() and _is_file(sys.stdout.fileno()))
        self._line = self._draft = ""
        self._last_end: float | None = None

    def __enter__(self) -> Self:
        if self._animated:
            self._footer.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        if self._animated:
            self._footer.__exit__()
        if self._last_end is not None and self._piped:
            with suppress(SimulstError):  # only the line break is lost, or the fault was reported
                write_stdout("\n")
        elif self._line:
            self._footer.write(f"{self._line}\n")

    def show_draft(self, draft: str) -> None:
        changed, self._draft = draft != self._draft, draft
        if changed and not self._piped:
            self._footer.write("")

    def write(self, commit: Commit) -> None:
        paused = self._last_end is not None and commit.start - self._last_end > _PARAGRAPH_GAP_S
        self._last_end = commit.end
        if self._piped:
            write_stdout(commit.text)
            return
        text = f"{self._line}\n{commit.text.lstrip()}" if paused else self._line + commit.text
        *full, last = Text(text).wrap(self._console, self._console.width)
        self._line, self._draft = last.plain, ""
        self._footer.write("".join(f"{line.plain.rstrip()}\n" for line in full))

    def _render(self) -> RenderableType:
        if self._piped:
            return self._status
        return Group(Text.assemble(self._line, (self._draft, "dim")), self._status)


def _is_file(descriptor: int) -> bool:
    return stat.S_ISREG(os.fstat(descriptor).st_mode)
