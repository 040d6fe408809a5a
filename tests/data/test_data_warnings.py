"""`train` warns about problems in the data and continues, and names any exceeded limit."""

import json

import pytest

HEADER = ["text", "label"]


def test_data_problems_are_reported_without_stopping_the_run(
    run_cli, make_dataset, write_csv, tmp_path
):
    texts, labels = make_dataset(24)
    texts += [texts[0].upper(), "lost it"]
    labels += ["shipping", "Billing"]
    training_file = write_csv("train.csv", HEADER, texts, labels)
    test_file = write_csv("test.csv", HEADER, [texts[1], "new"], ["shipping", "unheard"])
    flags = ["--model", "ngram", "--metric", "macro_f1", "--test", test_file, "--json"]
    result = run_cli("train", training_file, *flags, "--out", tmp_path / "model")
    warnings = " ".join(json.loads(result.out)["notes"])
    for expected in (
        "'billing' and 'Billing'",
        "one each: 'Billing'",
        "line 2 and line 26",
        "a label that the training data lacks",
        "1 of the 2 test texts",
    ):
        assert expected in warnings
    assert "differ only by case" in run_cli("inspect", training_file).out


@pytest.mark.parametrize(
    ("file_name", "build_content", "message"),
    [
        (
            "ids.csv",
            lambda: "text,label\n" + "".join(f"a b,{index}\n" for index in range(300)),
            "like an id",
        ),
        ("long.jsonl", lambda: f'{{"text": "{"a " * 10_000_001}", "label": 1}}', "20,000,000"),
        (
            "deep.jsonl",
            lambda: f'{{"text": "a", "label": 1, "x": {"[" * 150}{"]" * 150}}}',
            "100 levels",
        ),
    ],
)
def test_exceeded_limit_is_named(run_cli, tmp_path, file_name, build_content, message):
    (tmp_path / file_name).write_text(build_content(), encoding="utf-8")
    result = run_cli("train", tmp_path / file_name, "--out", tmp_path / "model")
    assert result.code == 2
    assert message in result.err
