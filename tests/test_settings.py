import pytest

from simulst import Settings, SimulstError
from simulst.models.speech_llm.spec import PHI4, QWEN3_OMNI
from simulst.settings import parse_assignment
from tests.support.sounds import ROOT


def test_overrides_win_over_the_file(tmp_path):
    (tmp_path / "a.toml").write_text("\ufeffcutoff_s = 2\nchunk_s = 0.5\nlayers = [1, 3]\n", "utf-8")
    assert Settings.from_toml(tmp_path / "a.toml", cutoff_s=0.0) == Settings(
        cutoff_s=0, chunk_s=0.5, layers=(1, 3)
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cutoff = 1", "Did you mean cutoff_s"),
        ("cutoff_s = '1'", "Give a number"),
        ("cutoff_s = -1", "from 0 to 30"),
        ("chunk_s = nan", "from 0.1 to 30"),
        ("max_new_tokens = true", "whole number"),
        ("history = 'words'", "one of punctuation, fixed-words"),
        ("layers = [-1]", "counted from 0"),
        ("chunk_s = 5\nmax_window_s = 6", "raise max_window_s to 11"),
        ("cutoff_s 1", "not valid TOML"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, cause):
    (tmp_path / "a.toml").write_text(line)
    with pytest.raises(SimulstError, match=f"a.toml.*{cause}"):
        Settings.from_toml(tmp_path / "a.toml")


def test_written_settings_read_back(tmp_path):
    settings = PHI4.resolve(Settings(heads=(2,), prompt='Say "ü"\n{target}'))
    (tmp_path / "a.toml").write_text(settings.to_toml(), "utf-8")
    assert vars(Settings.from_toml(tmp_path / "a.toml")) == vars(settings)


def test_assignments_need_no_quotes_or_brackets():
    texts = ["rule=wait-k", "layers=3", "heads=[1,2]", "voice_gate = false", "cutoff_s=.5", "prompt=Say it"]
    expected = Settings(
        rule="wait-k", layers=(3,), heads=(1, 2), voice_gate=False, cutoff_s=0.5, prompt="Say it"
    )
    assert Settings(**dict(map(parse_assignment, texts))) == expected


@pytest.mark.parametrize(
    ("family", "name", "rate", "cap"), [(PHI4, "phi4", 12.5, 40), (QWEN3_OMNI, "qwen3-omni", 13, 60)]
)
def test_the_speech_llms_withhold_the_papers_15_tokens(family, name, rate, cap):
    default, paper = family.resolve(Settings()), Settings.from_toml(ROOT / f"configs/paper-{name}.toml")
    assert round(default.cutoff_s * rate) == round(paper.cutoff_s * rate) == 15
    assert default.max_window_s == cap
