"""Measure out-of-scope detection with default flags.

    python benchmarks/out_of_scope.py DATA_DIR [CASE ...] [--files TRAIN TEST OUTLIERS]
        [--encoder HUB_ID]

scope-unsure trains on ten intents of BANKING77, and reports the fraction of the rows that are
marked unsure at min_accuracy=0.95: of their test rows, and of each kind of outlier. The outliers
are empty texts, random letters, SST-2 film reviews and other intents. --files replaces these rows
with three CSV files: two with the columns text and label, and one with kind and text.

scope-hwu64 leaves 14 randomly chosen intents out of training, and reports the AUROC with which the
test rows of those intents are told from the others. It needs `pip install cleanlab`. cleanlab's
OutOfDistribution gets the embeddings of each of the model's probes, with several neighbor counts,
and the model's probabilities, with each of its methods. The best variant of either kind is
reported, chosen on the test rows, which favors cleanlab.
"""

import string
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas
from harness import build_parser, print_measurements, run_cases
from sklearn.metrics import roc_auc_score

from textlathe import TextClassifier
from textlathe.classify.members.embedding_cache import CachedEncoder
from textlathe.data.inputs import InputBatch
from textlathe.inference.scorers.probe import embed_inputs

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MIN_ACCURACY = 0.95
KEPT_INTENT_COUNT = 10
LEFT_OUT_INTENT_COUNT = 14
OUTLIER_COUNT = 100  # of each kind
QUICK_ROW_COUNT = 2000
NEIGHBOR_COUNTS = (1, 2, 5, 10, 20)  # cleanlab's default is 10
PROBABILITY_METHODS = ("entropy", "least_confidence", "gen")


def read_split(args, dataset_name, split):
    return pandas.read_parquet(args.data_directory / dataset_name / f"{split}.parquet")


def choose_labels(table, label_count):
    return np.random.default_rng(0).choice(sorted(set(table["label"])), label_count, replace=False)


def train_model(args, table):
    """Return a fitted estimator and its training rows. --quick takes a sample and one encoder."""
    options = {}
    if args.encoder:
        options = {"model": ["ngram", "probe"], "encoder": args.encoder}
    if args.quick:
        table = table.sample(min(len(table), QUICK_ROW_COUNT), random_state=0)
        options = {"model": ["ngram", "probe"], "encoder": MINILM}
    return TextClassifier(**options).fit(table["text"], table["label"]), table


def build_intent_tables(args):
    """Return the training rows, the test rows and the outliers of scope-unsure."""
    if args.files:
        return [pandas.read_csv(path, keep_default_na=False) for path in args.files]
    train = read_split(args, "banking77", "train")
    test = read_split(args, "banking77", "test")
    intents = choose_labels(train, KEPT_INTENT_COUNT)
    is_in_scope = test["label"].isin(intents)
    rng = np.random.default_rng(0)
    alphabet = list(string.ascii_lowercase + 5 * " ")
    texts_by_kind = {
        "empty": ["", "   ", "???"],
        "gibberish": ["".join(rng.choice(alphabet, 30)) for _ in range(OUTLIER_COUNT)],
        "movies": read_split(args, "sst2", "test")["text"].sample(OUTLIER_COUNT, random_state=0),
        "otherbank": test["text"][~is_in_scope].sample(OUTLIER_COUNT, random_state=0),
    }
    outliers = pandas.DataFrame(
        [{"kind": kind, "text": text} for kind, texts in texts_by_kind.items() for text in texts]
    )
    return train[train["label"].isin(intents)], test[is_in_scope], outliers


def measure_unsure_fractions(args, directory):
    train, test, outliers = build_intent_tables(args)
    estimator, _ = train_model(args, train)
    table = pandas.concat([test.assign(kind="in scope"), outliers], ignore_index=True)
    classifier = estimator.classifier_
    predictions = classifier.compute_predictions(InputBatch(table["text"].tolist()))
    confidence = classifier.task.compute_confidence(predictions.probabilities)
    table["unsure"] = classifier.find_unsure(predictions, MIN_ACCURACY)
    table["by_confidence_alone"] = confidence < estimator.threshold(MIN_ACCURACY).confidence
    return [
        {
            "system": kind,
            "rows": len(rows),
            "unsure": float(rows["unsure"].mean()),
            "by_confidence_alone": float(rows["by_confidence_alone"].mean()),
            "members": list(classifier.members),
        }
        for kind, rows in table.groupby("kind", sort=False)
    ]


def iterate_neighbor_scores(classifier, train_inputs, test_inputs):
    """Yield a description and cleanlab's outlier scores, for each probe and neighbor count."""
    from cleanlab.outlier import OutOfDistribution

    for name in classifier.out_of_scope_detector.distance_members:
        scorer = classifier.members[name]
        train_features = embed_inputs(train_inputs, scorer.tokenizer, scorer.network.run)
        test_features = embed_inputs(test_inputs, scorer.tokenizer, scorer.network.run)
        for neighbor_count in NEIGHBOR_COUNTS:
            detector = OutOfDistribution({"k": neighbor_count})
            detector.fit(features=train_features, verbose=False)
            yield f"{name}, k={neighbor_count}", -detector.score(features=test_features)


def iterate_probability_scores(classifier, test_probabilities):
    """Yield a description and cleanlab's outlier scores, for each method with and without fit."""
    from cleanlab.outlier import OutOfDistribution

    out_of_fold = classifier.out_of_fold
    probabilities = classifier.task.compute_probabilities(out_of_fold.stack_logits.astype(float))
    for method in PROBABILITY_METHODS:
        for is_adjusted in (False, True):
            detector = OutOfDistribution({"method": method, "adjust_pred_probs": is_adjusted})
            detector.fit(pred_probs=probabilities, labels=out_of_fold.targets, verbose=False)
            scores = -detector.score(pred_probs=test_probabilities)
            yield f"{method}, adjust_pred_probs={is_adjusted}", scores


def cache_embeddings(classifier):
    """Return a copy of classifier whose probes reuse the embeddings that training cached."""
    members = dict(classifier.members)
    for name in classifier.out_of_scope_detector.distance_members:
        network = members[name].network
        cached_network = CachedEncoder(network, network.compute_fingerprint())
        members[name] = members[name].replace_network(cached_network)
    return replace(classifier, members=members)


def compare_unknown_intent_detection(args, directory):
    train = read_split(args, "hwu64", "train")
    test = read_split(args, "hwu64", "test")
    left_out_intents = choose_labels(train, LEFT_OUT_INTENT_COUNT)
    estimator, train = train_model(args, train[~train["label"].isin(left_out_intents)])
    classifier = cache_embeddings(estimator.classifier_)
    train_inputs = InputBatch(train["text"].tolist())
    test_inputs = InputBatch(test["text"].tolist())
    predictions = classifier.compute_predictions(test_inputs)
    probabilities = predictions.probabilities
    members = ", ".join(classifier.members)
    variants_by_system = {
        "textlathe": [(members, predictions.out_of_scope_scores)],
        "confidence": [(members, -classifier.task.compute_confidence(probabilities))],
        "cleanlab on embeddings": iterate_neighbor_scores(classifier, train_inputs, test_inputs),
        "cleanlab on probabilities": iterate_probability_scores(classifier, probabilities),
    }
    is_unknown = test["label"].isin(left_out_intents)
    records = []
    for system, variants in variants_by_system.items():
        aurocs = {variant: float(roc_auc_score(is_unknown, scores)) for variant, scores in variants}
        if aurocs:  # There are no embeddings if the ensemble kept no probe.
            best_variant = max(aurocs, key=aurocs.get)
            records.append(
                {"system": system, "auroc": aurocs[best_variant], "variant": best_variant}
            )
    return records


CASES = {"scope-unsure": measure_unsure_fractions, "scope-hwu64": compare_unknown_intent_detection}

if __name__ == "__main__":
    parser = build_parser(CASES, __doc__)
    parser.add_argument("--files", nargs=3, type=Path, metavar=("TRAIN", "TEST", "OUTLIERS"))
    parser.add_argument("--encoder", help="train only ngram and a probe on this encoder")
    run_cases(CASES, parser, print_measurements)
