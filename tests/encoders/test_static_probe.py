import subprocess
import sys

import pytest

import textlathe
from textlathe import InputError, TextClassifier


def test_table_trains_exports_and_serves_without_torch(
    create_static_table, make_dataset, write_csv, tmp_path
):
    texts, labels = make_dataset(90)
    write_csv("train.csv", ["text", "label"], [*texts, "unknown"], [*labels, "billing"])
    program = """
import csv, sys
from starlette.testclient import TestClient
import textlathe
_, *rows = csv.reader(open("train.csv"))
texts, labels = zip(*rows)
classifier = textlathe.TextClassifier(model="probe", encoder="table").fit(texts, labels)
classifier.save("model")
textlathe.export_model("model", "export")
app = textlathe.create_app(textlathe.load("export"))
with TestClient(app, base_url="http://127.0.0.1") as client:
    response = client.post("/predict", json={"texts": ["refund invoice"]})
assert "billing" in response.text and response.is_success, response.text
assert not {"torch", "transformers"} & set(sys.modules)
"""
    create_static_table()
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    model, export = textlathe.load(tmp_path / "model"), textlathe.load(tmp_path / "export")
    assert model.score(*make_dataset(60, seed=1)) > 0.7
    texts = [*texts[:5], ""]
    assert export.predict_proba(texts) == pytest.approx(model.predict_proba(texts))


def test_default_plan_does_not_fine_tune_a_table(create_static_table, make_dataset, capsys):
    texts, labels = make_dataset(90)
    pairs = list(zip(texts, reversed(texts), strict=True))  # which would require fine-tuning
    results = TextClassifier(encoder=create_static_table()).fit(pairs, labels).results_
    assert {member["kind"] for member in results["members"]} == {"ngram", "probe"}
    assert "is not fine-tuned" in " ".join("".join(capsys.readouterr()).split())


@pytest.mark.parametrize("kind", ["encoder", "bilstm", "gpt"])
def test_members_that_need_a_transformer_reject_a_table(create_static_table, make_dataset, kind):
    classifier = TextClassifier(model=kind, encoder=create_static_table(), verbose=False)
    with pytest.raises(InputError, match=f"--model {kind} cannot start from .* static embedding"):
        classifier.fit(*make_dataset(30))
