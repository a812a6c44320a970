"""Translate speech while it is being spoken."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simulst.api import Model, load_model
    from simulst.audio.recording import read_audio
    from simulst.errors import SimulstError
    from simulst.samples import SAMPLE_RATE
    from simulst.settings import Settings
    from simulst.streaming.commit import Commit, Stream, Word
    from simulst.task import Term

__all__ = [
    "SAMPLE_RATE",
    "Commit",
    "Model",
    "Settings",
    "SimulstError",
    "Stream",
    "Term",
    "Word",
    "load_model",
    "read_audio",
]

# Lightest first, and imported on first use, so that `simulst --help` does not wait for torch.
_MODULES = ("samples", "errors", "settings", "task", "streaming.commit", "audio.recording", "api")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'simulst' has no attribute {name!r}")
    modules = (import_module(f"simulst.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
