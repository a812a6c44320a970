"""Find a checkpoint's files in a folder or on the hub, fetching only what the adapter reads."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simulst.errors import SimulstError, read_text
from simulst.models import registry
from simulst.models.family import Card
from simulst.models.registry import FAMILIES

_CONFIG, _INDEX, _SINGLE = "config.json", "model.safetensors.index.json", "model.safetensors"

log = logging.getLogger(__name__)


def identify(name: str) -> Card:
    """The card for a catalogue name, a folder or a hub id. At most a config.json is fetched."""
    if (Path(name) / _CONFIG).is_file():
        return _card_from_config(name, Path(name) / _CONFIG)
    if card := registry.look_up(name):
        return card
    if Path(name).exists() or name.count("/") != 1 or name.startswith((".", "/", "~")):
        raise SimulstError(
            f"{name} is neither a model name nor a folder with a {_CONFIG}. "
            "Run 'simulst models' for the names."
        )
    folder = _cached(name, None)
    if folder is None or not (folder / _CONFIG).is_file():
        folder = _download(name, None, [])
    return _card_from_config(name, folder / _CONFIG)


def version_of(card: Card) -> str:
    """A name that changes when the weights do."""
    if not _is_folder(card):
        return card.location
    folder = Path(card.location).resolve()
    statuses = (path.stat() for path in weight_files(card, folder) if path.exists())
    return " ".join([folder.name, *(f"{status.st_size}-{status.st_mtime_ns}" for status in statuses)])


def is_downloaded(card: Card) -> bool:
    folder = _local_folder(card)
    return folder is not None and not _absent(card, folder)


def fetch(card: Card) -> Path:
    """The folder with all that `card` needs. A complete download is used without asking the hub."""
    folder = _local_folder(card)
    if not _is_folder(card) and (folder is None or _absent(card, folder)):
        size = f" ({card.download_bytes / 1e9:.2g} GB)" if card.download_bytes else ""
        log.info("Downloading %s%s.", card.location, size)
        folder = _download(card.location, card.revision, [_INDEX, *card.family.files])
        folder = _download(card.location, card.revision, [path.name for path in weight_files(card, folder)])
    assert folder is not None
    if absent := _absent(card, folder):
        raise SimulstError(
            f"{card.location} has no {absent[0].name}. Use a complete checkpoint in safetensors format."
        )
    return folder


def weight_files(card: Card, folder: Path) -> list[Path]:
    """The shards that hold at least one weight that we use."""
    if not (folder / _INDEX).is_file():
        return [folder / _SINGLE]
    homes = _read_json(folder / _INDEX).get("weight_map", {})
    shards = {shard for name, shard in homes.items() if not card.family.unused_weights.search(name)}
    return [folder / Path(shard).name for shard in sorted(shards)] or [folder / _SINGLE]


def _card_from_config(name: str, path: Path) -> Card:
    config = _read_json(path)
    family = next((family for family in FAMILIES if family.model_type == config.get("model_type")), None)
    if family is None:
        known = ", ".join(family.name for family in FAMILIES)
        raise SimulstError(
            f"{name} is a {config.get('model_type')!r} model. Use one of these as published: {known}."
        )
    return family.identify(name, path, config)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise SimulstError(f"{path} is damaged. Delete it and fetch it again.") from None


def _absent(card: Card, folder: Path) -> list[Path]:
    needed = [*(folder / name for name in (_CONFIG, *card.family.files)), *weight_files(card, folder)]
    return [path for path in needed if not path.is_file()]


def _is_folder(card: Card) -> bool:
    return (Path(card.location) / _CONFIG).is_file()


def _local_folder(card: Card) -> Path | None:
    return Path(card.location) if _is_folder(card) else _cached(card.location, card.revision)


def _cached(hub_id: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config = try_to_load_from_cache(hub_id, _CONFIG, revision=revision)
    except HFValidationError:
        raise SimulstError(
            f"{hub_id} is neither a folder nor a hub id. Run 'simulst models' for the names."
        ) from None
    return Path(config).parent if isinstance(config, str) else None


def _download(hub_id: str, revision: str | None, names: Sequence[str]) -> Path:
    """Fetch those of `names` that the repository has, each with its own progress bar."""
    from huggingface_hub import hf_hub_download, model_info

    try:
        offered = {
            file.rfilename for file in model_info(hub_id, revision=revision, timeout=30).siblings or ()
        }
        folder = Path(hf_hub_download(hub_id, _CONFIG, revision=revision)).parent
        for name in filter(offered.__contains__, names):
            hf_hub_download(hub_id, name, revision=folder.name)  # the folder is named after its commit
        return folder
    except Exception as error:  # the hub client, its HTTP library and the disk each raise their own
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0].partition(". ")[0]
        raise SimulstError(
            f"Could not download {hub_id}: {cause.rstrip('.') or type(error).__name__}. "
            "Check the name, the network and the disk, then run this again."
        ) from error
