"""How much memory a model takes."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

from safetensors import SafetensorError, safe_open

from simulst.errors import DamagedFile, SimulstError

Precision = Literal["bfloat16", "float16", "float32", "int8"]
Shape = tuple[int, ...]

_SHORT_NAMES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}
_WORKING_SHARE, _WORKING_BYTES = 0.1, 0.5e9  # caches, activations and the packed copy of a tied head


def parse_precision(name: str) -> Precision:
    full = _SHORT_NAMES.get(name.lower(), name.lower())
    for precision in get_args(Precision):
        if precision == full:
            return precision
    raise SimulstError(f"Unknown dtype {name!r}. Use one of {', '.join(get_args(Precision))}.")


def needed_bytes(parameters: float, precision: Precision) -> float:
    return parameters * (2 if precision.endswith("16") else 4) * (1 + _WORKING_SHARE) + _WORKING_BYTES


def tensor_shapes(path: Path) -> dict[str, Shape]:
    try:
        with safe_open(path, "numpy") as file:
            return {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise DamagedFile(f"{path} is damaged ({error}). Get a fresh copy of it.") from None


def count_parameters(files: Sequence[Path], unused: re.Pattern[str]) -> int:
    shapes = (item for path in files for item in tensor_shapes(path).items())
    return sum(math.prod(shape) for name, shape in shapes if not unused.search(name))
