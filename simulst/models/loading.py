"""From a card to a model in memory, and the choice of a card when the user names none."""

import importlib
import logging
from collections.abc import Sequence

import torch

from simulst.errors import DamagedFile, SimulstError, first_line
from simulst.models import download, registry, routes
from simulst.models.adapter import Adapter, ModelRunner
from simulst.models.family import Card
from simulst.models.hardware import Hardware, reporting_device_errors
from simulst.models.precision import Precision, count_parameters
from simulst.task import Task

log = logging.getLogger(__name__)


def choose(tasks: Sequence[Task], hardware: Hardware, translators: Sequence[Card] = ()) -> Card:
    """The first recommended model that can do the tasks and fits the machine."""
    on_cpu, task = hardware.device.type == "cpu", tasks[0]
    # On a small GPU, whisper-small is better than nothing.
    preference = registry.CPU_PREFERENCE if on_cpu else registry.GPU_PREFERENCE + registry.CPU_PREFERENCE
    cards = [card for card in preference if card in routes.able(tasks, translators)]
    if not cards:
        task = next((each for each in tasks if not set(preference) & set(routes.able([each]))), task)
        raise SimulstError(f"No model that suits a CPU can {task}. {routes.remedy(task)}")
    untrained = {card: [each for each in tasks if not card.was_trained_to(each)] for card in cards}

    def drawbacks(card: Card) -> tuple[bool, bool]:
        return bool(translators) and not card.family.uses_translators, bool(untrained[card])

    for card in sorted(cards, key=drawbacks):
        if hardware.precision_for(card.parameters or 0, card.family):
            if untrained[card]:
                log.warning(
                    "%s was not trained to %s, but no better model fits.", card.name, untrained[card][0]
                )
            return card
    smallest = min(cards, key=lambda card: card.parameters or 0)
    shortage = hardware.shortage(smallest.name, smallest.parameters or 0, smallest.family)
    raise SimulstError(f"Too little memory to {task}: {shortage}. Free some, or see 'simulst models'.")


def is_slower_than_speech(parameters: float, hardware: Hardware) -> bool:
    return hardware.device.type == "cpu" and parameters > 1e9


def load(card: Card, hardware: Hardware) -> ModelRunner:
    adapter, precision = read(card, hardware)
    with reporting_device_errors():
        return adapter.optimize_for_inference(precision)


def size_of(card: Card) -> float:
    """In parameters. Those of a checkpoint outside the catalogue are counted in its files."""
    return card.parameters or count_parameters(
        download.weight_files(card, download.fetch(card)), card.family.unused_weights
    )


def read(card: Card, hardware: Hardware) -> tuple[Adapter, Precision]:
    """The weights as they are published, which is how the reference takes them."""
    try:
        return _read(card, hardware)
    except DamagedFile:
        if not download.discard_damaged(card):
            raise
    return _read(card, hardware)


def _read(card: Card, hardware: Hardware) -> tuple[Adapter, Precision]:
    parameters = size_of(card)
    precision = _fit(card, parameters, hardware)
    log.info("Using %s on %s in %s.", card.name, hardware.device, precision)
    if card.is_non_commercial:
        log.info("Its licence, %s, forbids commercial use.", card.licence)
    if is_slower_than_speech(parameters, hardware):
        log.info("Without a GPU, this model is slower than speech.")
    folder = download.fetch(card)
    family = importlib.import_module(card.family.module)
    try:
        with reporting_device_errors():
            dtype = getattr(torch, card.family.read_as(precision))
            return family.load(folder, download.weight_files(card, folder), hardware.device, dtype), precision
    except SimulstError:
        raise
    except Exception as error:  # three libraries parse the small files, and one raises a bare Exception
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise DamagedFile(
            f"{folder} is damaged or altered ({cause}). Get a fresh copy of the checkpoint."
        ) from error


def _fit(card: Card, parameters: float, hardware: Hardware) -> Precision:
    precision = hardware.precision_for(parameters, card.family)
    if precision is None:
        shortage = hardware.shortage(card.name, parameters, card.family)
        raise SimulstError(
            f"Too little memory: {shortage}. Free some, or pick a smaller one from 'simulst models'."
        )
    return precision
