"""Out-of-scope texts get the same answers in Python, on the command line and over HTTP."""

from pathlib import Path

import pandas
import pytest
from fastapi.testclient import TestClient

from textlathe import InputError, TextClassifier, create_app, load

RELEASED_MODEL = Path(__file__).parent.parent / "released/format-3-exported"
UNRELATED_TEXTS = ["???", "xqzv kjwp", "a moving portrait of grief", "你好世界"]


def post_texts(estimator, texts, **options):
    with TestClient(create_app(estimator), base_url="http://127.0.0.1") as client:
        return client.post("/predict", json={"texts": texts, **options})


def test_interfaces_agree(make_dataset, run_cli, write_csv, tmp_path):
    estimator = TextClassifier(model="ngram", verbose=False).fit(*make_dataset(300))
    estimator.save(tmp_path / "model")
    texts = UNRELATED_TEXTS + make_dataset(60, seed=1)[0]
    is_flagged = estimator.out_of_scope(texts)
    assert is_flagged[: len(UNRELATED_TEXTS)].all()
    assert is_flagged[len(UNRELATED_TEXTS) :].mean() < 0.1
    is_unsure = estimator.unsure(texts, 0.9)
    assert is_unsure[is_flagged].all()

    data = write_csv("new.csv", ["text"], texts)
    options = ["--out-of-scope", "--min-accuracy", 0.9, "--out", tmp_path / "out.csv"]
    assert run_cli("predict", tmp_path / "model", data, *options).code == 0
    response = post_texts(estimator, texts, out_of_scope=True, min_accuracy=0.9)
    for table in (
        pandas.read_csv(tmp_path / "out.csv"),
        pandas.DataFrame(response.json()["predictions"]),
    ):
        assert table["out_of_scope"].tolist() == is_flagged.tolist()
        assert table["unsure"].tolist() == is_unsure.tolist()
        expected_scores = pytest.approx(estimator.out_of_scope_score(texts), abs=1e-5)
        assert table["out_of_scope_score"].to_numpy() == expected_scores


def test_model_without_a_detector_asks_for_retraining(run_cli, write_csv):
    estimator = load(RELEASED_MODEL)
    with pytest.raises(InputError, match="Train it again"):
        estimator.out_of_scope(["my parcel"])
    result = run_cli(
        "predict", RELEASED_MODEL, write_csv("new.csv", ["text"], ["a"]), "--out-of-scope"
    )
    assert (result.code, result.out) == (2, "")
    response = post_texts(estimator, ["my parcel"], out_of_scope=True)
    assert response.status_code == 422
    assert "Train it again" in response.json()["detail"]
