"""`textlathe train` and `textlathe demo`."""

import json
import shlex
import shutil

import pandas
import pytest

HEADER = ["text", "label"]


def read_metrics(model_directory):
    return json.loads((model_directory / "metrics.json").read_text(encoding="utf-8"))


def test_run_with_every_member_saves_a_relocatable_model(
    run_cli, data_path, write_csv, make_dataset, encoder_directory, tmp_path
):
    test_path = write_csv("test.csv", HEADER, *make_dataset(30, seed=1))
    directory = tmp_path / "all"
    options = ["--model", "ngram", "--model", "probe", "--model", "encoder"]
    options += ["--encoder", encoder_directory, "--test", test_path, "--json"]
    results = json.loads(run_cli("train", data_path, "--out", directory, *options).out)
    assert [member["kind"] for member in results["members"]] == ["ngram", "probe", "encoder"]
    assert all(member["reason"] for member in results["members"])
    assert results["evaluations"]["test"]["accuracy"] > 0.9
    assert results == read_metrics(directory)
    assert "probe-tiny" in (directory / "report.html").read_text(encoding="utf-8")
    assert list(directory.glob("logs/*/encoder-tiny/events.out.tfevents.*"))

    moved_directory = shutil.move(directory, tmp_path / "moved")
    evaluation = json.loads(run_cli("evaluate", moved_directory, test_path, "--json").out)
    assert evaluation["log_loss"] == pytest.approx(results["evaluations"]["test"]["log_loss"])


def test_test_split_does_not_affect_the_model(
    run_cli, data_path, model_directory, write_csv, make_dataset, tmp_path
):
    texts, labels = make_dataset(30, seed=1)
    test_path = write_csv("test.csv", HEADER, texts, ["other", *labels[::-1][1:]])
    directory = tmp_path / "with-test"
    options = ["--test", test_path, "--model", "ngram"]
    result = run_cli("train", data_path, "--out", directory, *options)
    assert "'other'" in result.err
    for name in ("model.json", "members/ngram/weights.safetensors"):
        assert (directory / name).read_bytes() == (model_directory / name).read_bytes()


def test_validation_split_replaces_the_holdout(
    run_cli, data_path, write_csv, make_dataset, tmp_path
):
    texts, labels = make_dataset(21, seed=2)
    validation_path = write_csv("validation.csv", HEADER, texts, ["new", *labels[1:]])
    options = ["--validation", validation_path, "--json"]
    result = run_cli("train", data_path, "--out", tmp_path / "model", *options)
    results = json.loads(result.out)
    assert results["evaluations"]["validation"]["rows"] == 20
    assert results["members"][0]["rows"] == 90
    assert "Excluded 1 validation row" in result.err


def test_unreachable_hub_is_reported_before_training(run_cli, data_path, tmp_path):
    result = run_cli("train", data_path, "--out", tmp_path / "model", "--time", "30s")
    assert result.code == 0
    assert result.err.index("hub cannot be reached") < result.err.index("ngram")


def test_finished_run_is_replaced_only_with_overwrite(run_cli, data_path, model_directory):
    (model_directory / "notes.txt").write_text("mine")
    recipe_path = model_directory / "recipe.toml"
    original_recipe = recipe_path.read_text()
    command = ["train", data_path, "--out", model_directory, "--seed", 5]
    result = run_cli(*command)
    assert result.code == 2
    assert "--overwrite" in result.err
    assert recipe_path.read_text() == original_recipe

    assert run_cli(*command, "--overwrite").code == 0
    assert "seed = 5" in recipe_path.read_text()
    assert (model_directory / "notes.txt").read_text() == "mine"


def test_overwrite_never_replaces_user_files(run_cli, data_path, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert run_cli("train", data_path, "--out", tmp_path, "--overwrite").code == 2
    assert (tmp_path / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--time", "soon"], "not a duration"),
        (["--time", "5"], "not a duration"),
        (["--model", "forest"], "Choose from: ngram, probe, encoder"),
        (["--metric", "auc"], "metric"),
        (["--device", "tpu"], "no device 'tpu'"),
        (["--set", "probe.max_token=5"], "no setting probe.max_token"),
        (["--set", "encoder.training.epochs=-1"], "encoder.training.epochs"),
        (["--set", "nothing.here=1"], "no setting nothing.here"),
        (["--set", "seed"], "KEY=VALUE"),
        (["--encoder", "nobody/nothing"], "hub cannot be reached"),
        (["--model", "probe"], "No pretrained encoder is available"),
        (["--recipe", "missing.toml"], "cannot be read"),
        (["--test", "missing.csv"], "no such file"),
        (["--label", "topic"], "'topic'"),
    ],
)
def test_usage_error_prints_one_message_and_writes_nothing(
    run_cli, data_path, tmp_path, options, expected_message
):
    result = run_cli("train", data_path, "--out", tmp_path / "model", *options)
    assert result.code == 2
    assert expected_message in result.err.splitlines()[-1]
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("labels", "expected_message"),
    [("aaa", "only one label, a"), ("abc", "No label has two different texts")],
)
def test_degenerate_labels_are_rejected(run_cli, write_csv, tmp_path, labels, expected_message):
    path = write_csv("train.csv", HEADER, ["one", "two", "three"], labels)
    result = run_cli("train", path, "--out", tmp_path / "model")
    assert result.code == 2
    assert expected_message in result.err


def test_overlap_between_splits_is_reported(run_cli, data_path, write_csv, make_dataset, tmp_path):
    texts, labels = make_dataset(90)
    other_path = write_csv("other.csv", HEADER, [texts[0].upper(), "a refund"], labels[:1] * 2)
    options = ["--validation", other_path, "--test", other_path, "--json"]
    results = json.loads(run_cli("train", data_path, "--out", tmp_path / "partial", *options).out)
    notes = " ".join(results["notes"])
    assert results["evaluations"]["validation"]["rows"] == 1
    assert "2 of the 2 test texts are also in" in notes
    assert "do not cover 2 labels with no row in that split: 'shipping', 'technical'" in notes

    options = ["--validation", data_path, "--json"]
    results = json.loads(run_cli("train", data_path, "--out", tmp_path / "full", *options).out)
    assert list(results["evaluations"]) == ["held_out"]


def test_all_model_files_have_the_same_permissions(trained_workspace):
    files = [path for path in (trained_workspace / "model").rglob("*") if path.is_file()]
    assert len({path.stat().st_mode for path in files}) == 1


def test_sheet_option_is_ignored_for_a_single_sheet_test_workbook(run_cli, make_dataset, tmp_path):
    texts, labels = make_dataset(30)
    frame = pandas.DataFrame({"text": texts, "label": labels})
    with pandas.ExcelWriter(tmp_path / "train.xlsx") as workbook:
        frame[:3].to_excel(workbook, sheet_name="Old", index=False)
        frame[9:].to_excel(workbook, sheet_name="New", index=False)
    frame[:9].to_excel(tmp_path / "test.xlsx", index=False)
    options = ["--test", tmp_path / "test.xlsx", "--sheet", "New", "--json"]
    result = run_cli("train", tmp_path / "train.xlsx", "--out", tmp_path / "model", *options)
    results = json.loads(result.out)
    assert results["data"]["rows"] == 21
    assert results["evaluations"]["test"]["rows"] == 9


def test_demo_prints_its_command_and_its_report(run_cli, tmp_path):
    lines = run_cli("demo", "--out", tmp_path).out.splitlines()
    expected_command = ["$", "textlathe", "train", str(tmp_path / "demo/train.csv")]
    assert shlex.split(lines[1])[:4] == expected_command
    assert lines[-1] == f"Report: {tmp_path / 'demo/model/report.html'}"
    assert read_metrics(tmp_path / "demo/model")["evaluations"]["test"]["accuracy"] > 0.6
