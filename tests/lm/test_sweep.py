"""`textlathe lm sweep` and `textlathe.sweep`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from textlathe import sweep
from textlathe.runtime.throughput import get_nominal_costs

TINY_MODEL_FLAGS = ["--set", "training.steps=3"]
TINY_MODEL_FLAGS += ["--set", "model.width=8", "--set", "model.feed_forward=8"]


@pytest.fixture(autouse=True)
def skip_throughput_measurement(monkeypatch):
    """It takes longer than these runs, in which it affects only the logged time estimate."""
    monkeypatch.setattr("textlathe.lm.preparation.measure_operation_costs", get_nominal_costs)


@pytest.fixture
def corpus_path(tmp_path, make_corpus):
    path = tmp_path / "corpus.txt"
    path.write_text("".join(make_corpus(300)) + "<b>" * 9, encoding="utf-8")
    return path


def test_default_sweep_compares_seven_models_on_one_page(run_cli, corpus_path, tmp_path):
    options = ["--quick", *TINY_MODEL_FLAGS, "--json"]
    result = run_cli("lm", "sweep", corpus_path, "--out", tmp_path / "sweep", *options)
    runs = json.loads(result.out)["runs"]
    assert len(runs) == 7
    assert [run["name"] for run in runs if run["inspection"]["attention"]] == ["window-attention"]
    assert len({run["scores"]["tokens"] for run in runs}) == 1
    page = (tmp_path / "sweep/comparison.html").read_text(encoding="utf-8")
    for title in ("Parameters", "Perplexity", "Training time", "Gradient norm", "Nearest"):
        assert title in page
    assert "--weight:" in page  # the CSS variable that shades the attention weights
    assert page.count("<polyline") >= 7


def test_sweep_resumes_only_with_unchanged_settings(run_cli, corpus_path, tmp_path):
    command = ["lm", "sweep", corpus_path, "--recipe", "window-gated", *TINY_MODEL_FLAGS]
    command += ["--out", tmp_path / "sweep"]
    run_cli(*command, "--vary", "model.depth=1")
    assert "already holds a model" in run_cli(*command, "--vary", "model.depth=2,1").err
    assert not (tmp_path / "sweep/window-gated_depth-2").exists()

    result = run_cli(*command, "--vary", "model.depth=1, 2", "--resume", "--json")
    assert result.err.count("finished already") == 1
    layer_names = [list(run["inspection"]["gradients"]) for run in json.loads(result.out)["runs"]]
    assert layer_names == [
        ["embeddings", "stem", "block 1"],
        ["embeddings", "stem", "block 1", "block 2"],
    ]
    result = run_cli(*command, "--vary", "model.depth=1", "--resume", "--seed", 1)
    assert "setting seed" in result.err


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--vary", "model.depth=1,2"], "--recipe"),
        (["--recipe", "window-deep", "--vary", "model.depth=1,x"], "model.depth"),
        (["--recipe", "window-deep", "--vary", "model.depth=1,1"], "once"),
        (["--recipe", "window-deep", "--vary", "model.depth="], "one value"),
        (["--recipe", "bert"], "classifier"),
    ],
)
def test_invalid_sweep_is_rejected_before_training(
    run_cli, corpus_path, tmp_path, options, expected_message
):
    result = run_cli("lm", "sweep", corpus_path, *options, "--out", tmp_path / "sweep")
    assert result.code == 2
    assert expected_message in result.err
    assert not (tmp_path / "sweep").exists()


def test_sweep_varies_a_saved_gpt_recipe(language_model_directory, make_corpus, tmp_path):
    comparison = sweep(
        make_corpus(300),
        tmp_path,
        recipes=[language_model_directory / "recipe.toml"],
        vary={"model.layers": [1, 2]},
        settings={"training.steps": 2},
        verbose=False,
    )
    assert [len(run["inspection"]["attention"]["layers"]) for run in comparison["runs"]] == [1, 2]


def test_all_runs_share_their_validation_text(language_model_directory, make_corpus, tmp_path):
    comparison = sweep(
        make_corpus(300),
        tmp_path,
        recipes=[language_model_directory / "recipe.toml", "window-mean"],
        vary={"seed": [1, 2]},
        settings={"training.steps": 2},
        tokenizer="word",
        verbose=False,
    )
    assert comparison["runs"][0]["name"] == f"{language_model_directory.name}_seed-1"
    assert len({run["scores"]["tokens"] for run in comparison["runs"]}) == 1


def test_sweep_inside_its_corpus_directory_does_not_read_its_output(
    run_cli, corpus_path, tmp_path_factory, monkeypatch
):
    monkeypatch.setenv("TEXTLATHE_CACHE", str(tmp_path_factory.mktemp("cache")))
    directory = corpus_path.parent / "runs"
    command = ["lm", "sweep", corpus_path.parent, "--recipe", "window-mean", *TINY_MODEL_FLAGS]
    command += ["--out", directory, "--vary", "model.depth=1", "--vary", "model.depth=2"]
    assert "score the same" in run_cli(*command).err
    assert run_cli(*command, "--resume").err.count("finished already") == 2
    assert len(json.loads(run_cli("compare", directory, "--json").out)["runs"]) == 2
    assert "holds a sweep" in run_cli("lm", "generate", directory).err

    model_directory = directory / "window-mean_depth-1"
    vocabulary_path = model_directory / "members/gpt/vocabulary.jsonl"
    vocabulary_path.write_text(vocabulary_path.read_text() + "[[122, 122]]\n")
    assert "corrupt" in run_cli("lm", "generate", model_directory).err


def test_custom_window_model_from_the_docs_can_be_swept(corpus_path, tmp_path, run_cli):
    page = (Path(__file__).parents[2] / "docs/how-to/add-a-window-model.md").read_text("utf-8")
    module_source, script = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "strongest.py").write_text(module_source, encoding="utf-8")
    settings = {"training.steps": 2, "model.width": 8, "model.feed_forward": 8}
    script = script.replace("quick=True", f"quick=True, settings={settings}")
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("The kernel")
    assert len(list((tmp_path / "runs/eight").glob("*/model.json"))) == 8

    # This process has not imported the module that registers the model.
    (model_directory,) = (tmp_path / "runs/eight").glob("*strongest")
    assert "registers it" in run_cli("lm", "generate", model_directory, "The").err
