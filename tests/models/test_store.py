"""Downloads, with the hub client replaced by one that copies from a tiny checkpoint."""

import errno
import shutil
from dataclasses import replace

import huggingface_hub
import pytest
from huggingface_hub.errors import RemoteEntryNotFoundError

from simulst import SimulstError
from simulst.models import download
from simulst.models.registry import CATALOGUE


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """Records each (file, revision) fetched."""
    fetched = []

    def source(hub_id):
        return tiny("qwen3-omni" if "Qwen" in hub_id else "whisper").folder

    def hf_hub_download(hub_id, name, revision):
        folder = tmp_path / f"models--{hub_id.replace('/', '--')}"
        snapshot = folder / "snapshots" / (revision or "0" * 40)
        snapshot.mkdir(parents=True, exist_ok=True)
        (folder / "refs").mkdir(exist_ok=True)
        (folder / "refs/main").write_text(snapshot.name)
        if not (source(hub_id) / name).exists():
            raise RemoteEntryNotFoundError.__new__(RemoteEntryNotFoundError)
        fetched.append((name, revision))
        return shutil.copy(source(hub_id) / name, snapshot)

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hf_hub_download)
    return fetched


def test_only_needed_files_are_fetched_at_the_pinned_revision(hub):
    card = download.identify("Qwen/Qwen3-Omni-30B-A3B-Instruct")
    assert not download.is_downloaded(card)
    download.fetch(card)
    assert download.is_downloaded(card)
    assert [name for name, _ in hub if name.endswith(".safetensors")] == [
        "model-00001-of-00003.safetensors",
        "model-00002-of-00003.safetensors",
    ]
    assert {revision for _, revision in hub} == {"26291f793822fb6be9555850f06dfe95f2d7e695"}


@pytest.mark.parametrize("name", ["whisper-small", "whisper-medium", "someone/tuned-whisper"])
def test_a_cached_model_needs_no_network(hub, monkeypatch, name):
    folder = download.fetch(download.identify(name))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("asked the hub"))
    assert download.fetch(download.identify(name)) == folder


def test_an_interrupted_download_is_completed(hub):
    card = CATALOGUE["whisper-small"]
    (download.fetch(card) / "model.safetensors").unlink()
    assert not download.is_downloaded(card)
    assert (download.fetch(card) / "model.safetensors").is_file()


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), RuntimeError("Timed out.\nMore")]
)
def test_a_failed_download_is_one_line(hub, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    with pytest.raises(
        SimulstError, match=r"^Could not download openai/whisper-small: (No space|Timed out)[^\n]*$"
    ):
        download.fetch(CATALOGUE["whisper-small"])


@pytest.mark.parametrize("name", ["whisper-huge", "./absent", "a/b/c", "bad name/x"])
def test_an_unknown_name_is_refused(name):
    with pytest.raises(SimulstError, match="simulst models"):
        download.identify(name)


@pytest.mark.parametrize(
    ("config", "like"),
    [
        ('"vocab_size": 51864', "whisper-base.en"),
        ('"vocab_size": 51865', "whisper-base"),
        ('"vocab_size": 51866, "encoder_layers": 32, "decoder_layers": 32', "whisper-large-v3"),
        ('"vocab_size": 51866, "encoder_layers": 32, "decoder_layers": 4', "whisper-large-v3-turbo"),
    ],
)
def test_a_whisper_folder_has_the_languages_of_its_kind(tmp_path, config, like):
    (tmp_path / "config.json").write_text(f'{{"model_type": "whisper", {config}}}')
    card = download.identify(str(tmp_path))
    assert card == replace(card, spoken=CATALOGUE[like].spoken, written=CATALOGUE[like].written)
