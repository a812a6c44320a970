"""Play a recording at the speed at which it was spoken."""

import time
from collections.abc import Iterable, Iterator

from simulst.samples import Samples, to_samples, to_seconds

_TICK = to_samples(0.05)


def in_real_time(blocks: Iterable[Samples], lead_s: float = 0.0) -> Iterator[Samples]:
    """Hold each sample back until a microphone that started `lead_s` before this call would deliver it."""
    return _paced(blocks, began_s=time.monotonic() - lead_s)


def _paced(blocks: Iterable[Samples], began_s: float) -> Iterator[Samples]:
    delivered = 0
    for block in blocks:
        for start in range(0, len(block), _TICK):
            piece = block[start : start + _TICK]
            delivered += len(piece)
            time.sleep(max(0.0, began_s + to_seconds(delivered) - time.monotonic()))
            yield piece
