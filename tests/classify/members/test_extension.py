"""A member from outside the package, as a user would add it in one file."""

import json

import numpy as np
import pytest

from textlathe import InputError, TextClassifier, load
from textlathe.classify.members import (
    MEMBER_CLASSES,
    Capabilities,
    Choice,
    Fitted,
    Member,
    PlanStage,
    register,
)
from textlathe.inference.scorers.registry import SCORER_CLASSES


class KeywordScorer:
    def __init__(self, keyword):
        self.keyword = keyword

    def scores(self, texts):
        return np.float32([[0, self.keyword in text] for text in texts.first])

    def save(self, directory):
        (directory / "keyword.json").write_text(json.dumps(self.keyword), encoding="utf-8")

    @classmethod
    def load(cls, directory, open_network):
        return cls(json.loads((directory / "keyword.json").read_bytes()))


class KeywordMember(Member):
    """Declares nothing beyond what the documented API requires."""

    kind = "keyword"

    keyword: str = "refund"

    def cost(self, facts):
        return 0.0

    def fit(self, context):
        scorer = KeywordScorer(self.keyword)
        row_indices = context.splits.holdout
        return Fitted(self, scorer, row_indices, scorer.scores(context.texts.take(row_indices)), 0)


class PlannedKeywordMember(KeywordMember):
    """Joins the default plan of multiclass tasks, with a candidate that depends on the data."""

    capabilities = Capabilities(task_types=frozenset({"multiclass"}), is_default=True)

    @classmethod
    def build_stages(cls, request):
        def choose(state, seconds):
            if request.context.dataset.output_size > 2:
                return Choice(None, "A keyword separates only two classes.")
            return Choice(cls(keyword="parcel"), "The task is binary.")

        return [PlanStage(name=cls.kind, choose=choose)]


@pytest.fixture(autouse=True)
def unregister_keyword_member():
    yield
    MEMBER_CLASSES.pop("keyword", None)
    SCORER_CLASSES.pop("keyword", None)


@pytest.fixture
def binary_dataset(make_dataset):
    texts, _ = make_dataset(90)
    return texts, ["parcel" in text for text in texts]


def fit_classifier(texts, labels, **options):
    return TextClassifier(verbose=False, **options).fit(texts, labels)


def get_kinds(classifier):
    return [member["kind"] for member in classifier.results_["members"]]


def test_minimal_member_trains_saves_and_loads(binary_dataset, tmp_path):
    register(KeywordMember, KeywordScorer)
    settings = {"keyword.keyword": "parcel"}
    classifier = fit_classifier(*binary_dataset, model="keyword", settings=settings)
    (summary,) = classifier.results_["members"]
    assert summary["reason"] == "--model names keyword."
    assert summary["encoder"] is None
    classifier.save(tmp_path / "model")
    assert load(tmp_path / "model").predict(["a parcel", "a refund"]).tolist() == [True, False]


def test_member_without_weight_support_is_excluded_or_rejected(
    run_cli, binary_dataset, write_csv, tmp_path
):
    register(PlannedKeywordMember, KeywordScorer)
    texts, labels = binary_dataset
    weights = [1 + index % 2 for index in range(len(texts))]
    data = write_csv("data.csv", ["text", "label", "weight"], texts, labels, weights)
    arguments = ["train", data, "--weight-column", "weight", "--out", tmp_path / "model", "--json"]
    assert "does not support row weights" in run_cli(*arguments, "--model", "keyword").err
    members = json.loads(run_cli(*arguments).out)["members"]
    assert [member["kind"] for member in members] == ["ngram"]


def test_minimal_member_stays_out_of_the_default_plan(binary_dataset):
    register(KeywordMember, KeywordScorer)
    assert get_kinds(fit_classifier(*binary_dataset)) == ["ngram"]


def test_member_joins_the_default_plan_with_its_own_stage(binary_dataset, make_dataset):
    register(PlannedKeywordMember, KeywordScorer)
    classifier = fit_classifier(*binary_dataset)
    assert get_kinds(classifier) == ["ngram", "keyword"]
    assert classifier.results_["members"][1]["reason"] == "The task is binary."
    assert get_kinds(fit_classifier(*make_dataset(30))) == ["ngram"]


def test_unsupported_task_excludes_a_default_member_and_rejects_a_requested_one(binary_dataset):
    register(PlannedKeywordMember, KeywordScorer)
    texts, has_parcel = binary_dataset
    label_sets = [["ticket", "parcel"] if flag else ["ticket"] for flag in has_parcel]
    assert get_kinds(fit_classifier(texts, label_sets)) == ["ngram"]
    with pytest.raises(InputError, match="supports only multiclass tasks, but this task is multi"):
        fit_classifier(texts, label_sets, model="keyword")
