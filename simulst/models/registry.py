"""The models known by name, and the languages that each can do."""

from dataclasses import dataclass

from simulst.errors import SimulstError
from simulst.models.family import PHI4, QWEN3_OMNI, WHISPER, Family
from simulst.task import Task


def _codes(text: str) -> frozenset[str]:
    return frozenset(text.split())


ENGLISH = _codes("en")
PHI4_LANGUAGES = _codes("de en es fr it ja pt zh")
QWEN_SPOKEN = _codes("ar de en es fr id it ja ko ms nl pt ru tr ur vi yue zh")
QWEN_WRITTEN = _codes(
    """
    af ar as ast awa az ba ban be bg bho bjn bn bs ca ceb cs cy da de el en es et eu fa fi fo fr fur ga
    gl gu he hi hne hr ht hu hy id ilo is it ja jv ka kea kk km kn ko lb li lij lmo lo lt lv mag mai min
    mk ml mr ms mt my ne nl nn no oc or pa pag pap pl pt ro ru sc scn sd si sk sl sq sr su sv sw szl ta
    te tg th tl tpi tr tt uk ur uz vec vi war yi yue zh
    """
)
WHISPER_LANGUAGES = _codes(
    """
    af am ar as az ba be bg bn bo br bs ca cs cy da de el en es et eu fa fi fo fr gl gu ha haw he hi hr
    ht hu hy id is it ja jv ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl nn no oc
    pa pl ps pt ro ru sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo zh
    """
)
WHISPER_V3_LANGUAGES = WHISPER_LANGUAGES | {"yue"}


@dataclass(frozen=True)
class Card:
    """A checkpoint, as far as it can be known without its weights."""

    name: str
    family: Family
    location: str
    """A hub id or a folder."""
    spoken: frozenset[str]
    """The languages that it understands."""
    written: frozenset[str]
    """The languages that it translates into."""
    parameters: float | None = None
    download_bytes: float | None = None
    revision: str | None = None
    transcribes: bool = True

    def can_do(self, task: Task) -> bool:
        if task.source is None:
            return task.target.code in self.written
        writes = task.target.code in self.written or (task.transcribes and self.transcribes)
        return task.source.code in self.spoken and writes

    def require(self, task: Task) -> None:
        if not self.can_do(task):
            raise SimulstError(f"{self.name} cannot {task}. {remedy(task, self)}")


def _whisper(
    size: str,
    parameters: float,
    download_bytes: float,
    revision: str | None = None,
    spoken: frozenset[str] = WHISPER_LANGUAGES,
    written: frozenset[str] = ENGLISH,
) -> Card:
    name = f"whisper-{size}"
    return Card(name, WHISPER, f"openai/{name}", spoken, written, parameters, download_bytes, revision)


_CARDS = (
    Card(
        "phi4",
        PHI4,
        "microsoft/Phi-4-multimodal-instruct",
        PHI4_LANGUAGES,
        PHI4_LANGUAGES,
        parameters=4.3e9,
        download_bytes=11.2e9,
        revision="93f923e1a7727d1c4f446756212d9d3e8fcc5d81",
    ),
    Card(
        "qwen3-omni",
        QWEN3_OMNI,
        "Qwen/Qwen3-Omni-30B-A3B-Instruct",
        QWEN_SPOKEN,
        QWEN_WRITTEN,
        parameters=31.2e9,
        download_bytes=65e9,
        revision="26291f793822fb6be9555850f06dfe95f2d7e695",
    ),
    _whisper("tiny", 38e6, 0.15e9, "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"),
    _whisper("base", 73e6, 0.29e9, "e37978b90ca9030d5170a5c07aadb050351a65bb"),
    _whisper("small", 242e6, 0.97e9, "973afd24965f72e36ca33b3055d56a652f456b4d"),
    _whisper("medium", 764e6, 3.1e9),
    _whisper("large-v2", 1543e6, 6.2e9),
    _whisper("large-v3", 1543e6, 3.1e9, spoken=WHISPER_V3_LANGUAGES),
    _whisper("large-v3-turbo", 809e6, 1.6e9, spoken=WHISPER_V3_LANGUAGES, written=frozenset()),
    _whisper("tiny.en", 38e6, 0.15e9, spoken=ENGLISH),
    _whisper("base.en", 73e6, 0.29e9, spoken=ENGLISH),
    _whisper("small.en", 242e6, 0.97e9, spoken=ENGLISH),
    _whisper("medium.en", 764e6, 3.1e9, spoken=ENGLISH),
)
CATALOGUE = {card.name: card for card in _CARDS}
_ALIASES = {"phi-4": "phi4", "whisper": "whisper-small", "whisper-turbo": "whisper-large-v3-turbo"}

GPU_PREFERENCE = tuple(CATALOGUE[name] for name in ("phi4", "whisper-large-v3", "qwen3-omni"))
CPU_PREFERENCE = tuple(CATALOGUE[name] for name in ("whisper-small", "phi4"))


def look_up(name: str) -> Card | None:
    """The card with this name or hub id, in any letter case."""
    name = name.lower()
    name = _ALIASES.get(name, name)
    return next((card for card in _CARDS if name in (card.name, card.location.lower())), None)


def able(task: Task) -> list[Card]:
    """The recommended models that can do `task`, smallest need first."""
    return [card for card in dict.fromkeys(CPU_PREFERENCE + GPU_PREFERENCE) if card.can_do(task)]


def remedy(task: Task, refused: Card | None = None) -> str:
    advice = (
        f"Use --model {cards[0].name}"
        if (cards := able(task))
        else "Run 'simulst models' to see what can be done"
    )
    if refused and refused.transcribes and task.source is None and task.target.code in refused.spoken:
        advice += f", or add --from {task.target.code} if the speech is already {task.target.name}"
    return f"{advice}."
