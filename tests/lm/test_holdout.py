"""The held-out text of a language model run."""

import json
import random
import string

import pytest

from textlathe import LanguageModel, load

FLAGS = ["--set=training.steps=4", "--set=model.context=32", "--set=tokenizer.size=4000"]


@pytest.fixture(scope="module")
def documents():
    """Return documents that each repeat a word of their own, in several chunks."""
    rng = random.Random(0)
    return [f" {''.join(rng.choices(string.ascii_lowercase, k=12))}" * 400 for _ in range(60)]


def test_tokenizer_does_not_see_the_held_out_documents(run_cli, documents, write_csv, tmp_path):
    directory = tmp_path / "model"
    corpus_path = write_csv("corpus.csv", ["text"], documents)
    result = run_cli("lm", "train", corpus_path, "--out", directory, "--json", *FLAGS)
    holdout = json.loads(result.out)["data"]["holdout"]
    assert (holdout["unit"], holdout["count"]) == ("document", 3)
    assert "from 3 documents" in result.err
    assert "from 3 documents" in (directory / "report.html").read_text(encoding="utf-8")
    word_ids = load(directory).packing.tokenizer.encode([document[:13] for document in documents])
    assert sum(len(ids) > 1 for ids in word_ids) == 3


def test_one_document_is_reported_as_sections(documents):
    settings = {"training.steps": 2, "model.context": 32}
    model = LanguageModel(settings=settings, verbose=False).fit(["".join(documents[:10])])
    assert model.results_["data"]["holdout"]["unit"] == "section"
