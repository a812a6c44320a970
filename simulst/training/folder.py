"""Where a run keeps its files: the best model at the top, and what only training needs below it."""

from pathlib import Path

from simulst.errors import SimulstError, writing


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.state_dir = path, path / "training"
        self.curves, self.alignment = path / "curves.png", path / "alignment.png"
        self.state, self.log = self.state_dir / "state.safetensors", self.state_dir / "log.jsonl"
        self.features = self.state_dir / "features"

    def prepare(self) -> None:
        with writing(self.path):
            others = [each for each in self.path.glob("[!.]*") if each != self.state_dir]
            if others and not self.state.exists() and not self.features.is_dir():
                raise SimulstError(
                    f"{self.path} holds other files, and no run to resume. Choose a new folder."
                )
            self.features.mkdir(parents=True, exist_ok=True)
