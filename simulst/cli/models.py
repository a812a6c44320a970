"""`simulst models`"""

from typing import Annotated

from typer import Argument

from simulst.languages import Language
from simulst.models import download
from simulst.models.precision import needed_bytes
from simulst.models.registry import CATALOGUE, Card

_MAX_LISTED = 8


def models(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="List this model's languages in full.")
    ] = None,
) -> None:
    """List the models, with their languages, memory and whether they are downloaded."""
    if name:
        _describe(download.identify(name))
    else:
        _tabulate()


def _tabulate() -> None:
    from rich.console import Console
    from rich.table import Column, Table

    sizes = (Column(title, justify="right", no_wrap=True) for title in ("Memory", "Size"))
    table = Table(
        Column("Model", no_wrap=True), "From", "Into", *sizes, Column("Downloaded", no_wrap=True), box=None
    )
    for card in CATALOGUE.values():
        table.add_row(
            card.name,
            _summary(card.spoken),
            _summary(card.written) or "-",
            f"{needed_bytes(card.parameters or 0, 'bfloat16') / 1e9:.1f} GB",
            f"{(card.download_bytes or 0) / 1e9:.2f} GB",
            "yes" if download.is_downloaded(card) else "no",
        )
    console = Console(highlight=False)
    console.print(table)
    console.print("\nEach also transcribes its 'From' languages; 'simulst models NAME' lists them.")
    console.print("Memory is for 16-bit weights; float32 takes about twice as much.")


def _summary(codes: frozenset[str]) -> str:
    return " ".join(sorted(codes)) if len(codes) <= _MAX_LISTED else f"{len(codes)} in all"


def _describe(card: Card) -> None:
    print(f"{card.name}: {card.location}" + (f" at {card.revision}" if card.revision else ""))
    for title, codes in (("From", card.spoken), ("Into", card.written)):
        names = sorted(f"{Language.parse(code).name} ({code})" for code in codes)
        print(f"\n{title}: {', '.join(names) or 'it only transcribes'}")
