"""--resume compares fingerprints with saved ones, so they must not change between releases."""

from textlathe.classify.job import ClassifierJob
from textlathe.classify.options import ClassifierOptions
from textlathe.data.schema.columns import Columns
from textlathe.lm.job import LanguageModelJob
from textlathe.lm.options import LMOptions
from textlathe.runs.runner import DataSplits
from textlathe.runtime.console import ProgressLogger
from textlathe.runtime.time_budget import TimeBudget

NONE_HASH = "dc937b598926"


def compute_short_fingerprint(job, sources):
    splits = job.read_splits(sources, ProgressLogger(verbose=False))
    fingerprint = job.compute_fingerprint(splits, TimeBudget())
    return {name: digest[:12] for name, digest in fingerprint.items()}


def test_classifier_fingerprint_is_stable(write_csv):
    topics = ["parcel courier", "refund invoice"] * 20
    texts = [f"{topic} n{index}" for index, topic in enumerate(topics)]
    path = str(write_csv("data.csv", ["text", "label"], texts, ["shipping", "billing"] * 20))
    options = ClassifierOptions(models=("ngram",), settings={"ngram.svm_c": 1})
    job = ClassifierJob(options, Columns(), sheet=None)
    assert compute_short_fingerprint(job, DataSplits([path], test=[path])) == {
        "the training data": "afadf738a107",
        "the validation data": NONE_HASH,
        "the test data": "afadf738a107",
        "--time": NONE_HASH,
        "--metric": NONE_HASH,
        "--seed": NONE_HASH,
        "--model": "f2153da2ab18",
        "--encoder": "2e38e77b22c3",
        "the recipe": NONE_HASH,
        "the setting ngram.svm_c": "6b86b273ff34",
    }


def test_language_model_fingerprint_is_stable(tmp_path):
    path = tmp_path / "corpus.txt"
    path.write_bytes(b"Please help with my parcel.\n" * 100)
    job = LanguageModelJob(LMOptions(settings={"training.steps": 2}, seed=1))
    assert compute_short_fingerprint(job, DataSplits([str(path)])) == {
        "the training text": "ff983e15f6dc",
        "the validation text": NONE_HASH,
        "the test text": NONE_HASH,
        "--time": NONE_HASH,
        "the recipe": NONE_HASH,
        "the setting training.steps": "d4735e3a265e",
        "the setting seed": "6b86b273ff34",
    }
