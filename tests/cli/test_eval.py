import json
import shutil

import pytest

from simulst import Settings
from tests.support.command import assert_refused, simulst
from tests.support.sounds import ENGLISH_SAMPLE, SAMPLE

MANIFEST = SAMPLE.with_suffix(".tsv")
PAIR = ["--from", "it", "--to", "en"]


def test_a_run_is_kept_and_its_logs_score_the_same(whisper_name, tmp_path):
    done = simulst(
        "eval",
        MANIFEST,
        *PAIR,
        "--model",
        whisper_name,
        "--cutoff",
        0.7,
        "--chunk",
        2,
        "--json",
        "-o",
        tmp_path / "run",
    )
    result = json.loads(done.stdout)
    assert result["chrf"] > 25
    assert result["stepping"] == "file"
    assert 0.3 < result["long_yaal"] < result["long_yaal_computation_aware"]
    assert 0 < result["median_step_ms"] <= result["p95_step_ms"]
    assert result["real_time_factor"] > 0 < result["peak_memory_gb"]
    kept = Settings.from_toml(tmp_path / "run/settings.toml")
    assert (kept.cutoff_s, kept.max_window_s) == (0.7, 28)

    # The same test set as YAML, and the log as if another tool had written it.
    rows = [line.split("\t") for line in MANIFEST.read_text("utf-8").splitlines()[1:]]
    (tmp_path / "set.yaml").write_text(
        "".join(f"- {{wav: {r[0]}, offset: {r[1]}, duration: {r[2]}}}\n" for r in rows)
    )
    (tmp_path / "set.en").write_text("".join(f"{row[4]}\n" for row in rows))
    again = json.loads(
        simulst("eval", tmp_path / "set.yaml", "--to", "en", "--logs", tmp_path / "run/logs", "--json").stdout
    )
    assert [again[key] for key in ("bleu", "chrf", "long_yaal")] == [
        result[key] for key in ("bleu", "chrf", "long_yaal")
    ]
    assert again["real_time_factor"] is None
    assert (
        f"{result['chrf']:.1f}"
        in simulst("eval", MANIFEST, "--to", "en", "--logs", tmp_path / "run/logs/italian.jsonl").stdout
    )


@pytest.mark.parametrize(
    ("row", "cause"),
    [("absent.wav\t0\t1\tx\ty", "Cannot read"), ("italian.ogg\t9000\t1\tx\ty", "the segment ends after")],
)
def test_a_bad_recording_is_named_before_the_model_loads(tmp_path, row, cause):
    shutil.copy(SAMPLE, tmp_path)
    (tmp_path / "set.tsv").write_text(MANIFEST.read_text("utf-8") + row, "utf-8")
    assert_refused(simulst("eval", tmp_path / "set.tsv", *PAIR), f"set.tsv, line 6: {cause}")


def test_a_sweep_prints_its_points_and_draws_them(whisper_name, tmp_path):
    shutil.copy(SAMPLE, tmp_path)
    (tmp_path / "set.tsv").write_text(MANIFEST.read_text("utf-8"), "utf-8")
    (tmp_path / "slow.toml").write_text('rule = "local-agreement"')
    curves = ["--curve", "cutoff_s=0.2,3", "--curve", tmp_path / "slow.toml", "--offline", "--chunk", 2]
    command = ["sweep", tmp_path / "set.tsv", *PAIR, "--model", whisper_name, "--set", "beams=1", *curves]
    done = simulst(*command, "-o", tmp_path / "plot.svg")
    points = [json.loads(line) for line in done.stdout.splitlines()]
    names = ["default (by cutoff_s)", "default (by cutoff_s)", "slow", "offline"]
    assert [point["curve"] for point in points] == names
    assert points[0]["long_yaal"] < min(point["long_yaal"] for point in points[1:])
    assert all(name in (tmp_path / "plot.svg").read_text("utf-8") for name in names)
    assert all(each["intervals"]["chrf"][0] < each["chrf"] < each["intervals"]["chrf"][1] for each in points)

    again = simulst(*command, "--metric", "bleu", "-o", tmp_path / "bleu.svg")
    assert again.stdout == done.stdout
    assert "Using" not in again.stderr
    assert "BLEU" in (tmp_path / "bleu.svg").read_text("utf-8")


@pytest.mark.parametrize(("options", "label"), [([], "cutoff"), (["--by", "layer"], "layer 5")])
def test_an_alignment_is_drawn(whisper_name, tmp_path, options, label):
    simulst("align", SAMPLE, *PAIR, "--model", whisper_name, "--at", 6, *options, "-o", tmp_path / "step.svg")
    picture = (tmp_path / "step.svg").read_text("utf-8")
    assert label in picture
    assert "password" in picture


def test_a_cascades_alignment_shows_the_translators_step_too(whisper_name, t5, tmp_path):
    models = ["--model", whisper_name, "--translator", t5]
    done = simulst(
        "align", ENGLISH_SAMPLE, "--from", "en", "--to", "de", *models, "--at", 2, "-o", tmp_path / "a.svg"
    )
    speech, _, text = done.stdout.partition("Text translator")
    assert "signal" in speech
    assert "withheld: " in text
    assert "source words" in (tmp_path / "a.svg").read_text("utf-8")
