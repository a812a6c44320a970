import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

import simulst
from simulst.cli.process import tune
from simulst.models import download
from tests.support.sounds import ROOT

tune()  # as the command does: models run faster
os.environ.setdefault("OMP_NUM_THREADS", "1")  # two workers share the cores
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every command would compile the package again
os.environ["HF_ASSETS_CACHE"] = str(ROOT / ".pytest_cache/assets")  # not among the user's own
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path, config):
    """`-m gpu` is meant for a bare GPU image, which lacks what the other tests import."""
    if config.option.markexpr == "gpu" and collection_path.name.startswith("test_"):
        return collection_path.parent.name != "gpu"
    return None


@dataclass
class Checkpoint:
    folder: Path
    stock: object


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """family -> a tiny random checkpoint, built once."""
    from simulst.models.hf import quietly
    from tests.support import checkpoints, seamless, translators

    @cache
    @quietly()
    def build(family):
        folder = tmp_path_factory.mktemp(family)
        builders = next((each for each in (translators, seamless) if family in each.FAMILIES), checkpoints)
        return Checkpoint(folder, getattr(builders, f"build_{family.replace('-', '_')}")(folder))

    return build


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "models").is_dir():
        pytest.skip("needs the published configs, miniatures and recordings in ../shared")
    return folder


@pytest.fixture(scope="session")
def miniature(shared, tmp_path_factory):
    """family -> the folder of a trained miniature, built once."""

    @cache
    def build(family):
        folder = tmp_path_factory.mktemp(f"miniature-{family}")
        subprocess.run([sys.executable, shared / "models/build-miniature", family, folder], check=True)
        return folder

    return build


def downloaded(name):
    """The real weights that the tests use."""
    try:
        download.fetch(download.identify(name))
    except simulst.SimulstError as error:
        pytest.skip(f"needs {name}: {error}")
    return name


@pytest.fixture(scope="session")
def whisper_name():
    return downloaded("whisper-base")


@pytest.fixture(scope="session")
def t5():
    return downloaded("t5-small")


@pytest.fixture(scope="session")
def whisper(whisper_name):
    return simulst.load_model(whisper_name, device="cpu")
