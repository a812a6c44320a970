"""The families of models, the checkpoints that are known by name, and which of them suit a task."""

from simulst.errors import SimulstError
from simulst.models.family import Card
from simulst.models.mocha import spec as mocha
from simulst.models.speech_llm import spec as speech_llm
from simulst.models.whisper import spec as whisper
from simulst.task import Task

_SPECS = (speech_llm, whisper, mocha)

FAMILIES = tuple(family for spec in _SPECS for family in spec.FAMILIES)
CATALOGUE: dict[str, Card] = {card.name: card for spec in _SPECS for card in spec.CARDS}
_ALIASES = {"phi-4": "phi4", "whisper": "whisper-small", "whisper-turbo": "whisper-large-v3-turbo"}

GPU_PREFERENCE = tuple(CATALOGUE[name] for name in ("phi4", "whisper-large-v3", "qwen3-omni"))
CPU_PREFERENCE = tuple(CATALOGUE[name] for name in ("whisper-small", "phi4"))


def look_up(name: str) -> Card | None:
    """The card with this name or hub id, in any letter case."""
    name = name.lower()
    name = _ALIASES.get(name, name)
    return next((card for card in CATALOGUE.values() if name in (card.name, card.location.lower())), None)


def able(task: Task) -> list[Card]:
    """The recommended models that can do `task`, smallest need first."""
    return [card for card in dict.fromkeys(CPU_PREFERENCE + GPU_PREFERENCE) if card.can_do(task)]


def require(card: Card, task: Task) -> None:
    if not card.can_do(task):
        raise SimulstError(f"{card.name} cannot {task}. {remedy(task, card)}")


def remedy(task: Task, refused: Card | None = None) -> str:
    advice = (
        f"Use --model {cards[0].name}"
        if (cards := able(task))
        else "Run 'simulst models' to see what can be done"
    )
    if refused and refused.transcribes and task.source is None and task.target.code in refused.spoken:
        advice += f", or add --from {task.target.code} if the speech is already {task.target.name}"
    return f"{advice}."
