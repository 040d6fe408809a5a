import csv
import io
import json
import random

import numpy as np
import pandas
import pytest
import torch
from scipy import sparse
from sklearn import metrics
from sklearn.model_selection import cross_val_score

from textlathe import InputError, TextClassifier, load
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.inputs import InputBatch
from textlathe.nn.losses import LOSS_FUNCTIONS
from textlathe.tasks.multi_label import MultiLabelTask

NAMES = ["billing", "shipping", "technical"]
TARGETS = [("a", "b"), ("b",), ("c", "a")]


@pytest.fixture(scope="module")
def make_multi_label_dataset(make_dataset):
    """Return a generator of texts that join up to two tickets, with the labels of both."""

    def make_rows(row_count, seed=0):
        rng = random.Random(seed)
        tickets = list(zip(*make_dataset(3 * row_count, seed), strict=True))
        texts = []
        labels = []
        for index in range(row_count):
            group = rng.sample(tickets, rng.choice([0, 1, 1, 2, 2]))
            unique_filler = "please help today" + " my" * index
            texts.append((" ".join(text for text, _ in group) or unique_filler)[:120])
            labels.append(sorted({label for _, label in group}))
        return texts, labels

    return make_rows


@pytest.mark.parametrize(
    "content",
    [
        'text,labels\nx,"a, b"\ny,b\nz,c;a\n',
        "text,Tags\nx,a|b|a\ny,b|\nz, c | a \n",
        "text,label\nx,\"['a', 'b']\"\ny,['b']\nz,['c' 'a']\n",
        '{"text": "x", "label": ["a", "b"]}\n{"text": "y", "label": ["b"]}\n'
        '{"text": "z", "label": ["c", "a"]}',
        "text,labels\nx,\"('a', 'b')\"\ny,\"('b',)\"\nz,\"{'c', 'a'}\"\n",
        "text,labels\nx,\"[np.str_('a'), np.str_('b')]\"\ny,b\nz,\"c\na\"\n",
        "__label__a __label__b x\n__label__b y\n__label__c __label__a z\n",
    ],
)
def test_label_list_notations_are_equivalent(tmp_path, content):
    (tmp_path / "data").write_text(content, encoding="utf-8")
    labels = read_dataset([str(tmp_path / "data")]).targets
    assert [target if isinstance(target, tuple) else (target,) for target in labels] == TARGETS


def test_comma_in_singular_column_is_part_of_label(write_csv):
    data = write_csv("a.csv", ["text", "label"], "xyz", ["Billing, refunds", "[0, 5]", "b"])
    assert read_dataset([str(data)]).targets == ["Billing, refunds", "[0, 5]", "b"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [(["[0, 1, 0]", "[1, 0, 0]"], "position"), (["[0, 1]", "[1, 0]"], "same labels")],
)
def test_indicator_vector_in_one_cell_is_rejected(run_cli, write_csv, tmp_path, cells, message):
    data = write_csv("a.csv", ["text", "labels"], ["one text", "another text"], cells)
    assert message in run_cli("train", data, "--out", tmp_path / "m").err


@pytest.mark.parametrize("head", ["mean", "stock"])
def test_head_is_initialized_to_label_log_odds(encoder_directory, make_dataset, head):
    texts, _ = make_dataset(200)
    labels_by_remainder = {0: [], 1: ["common", "rare"]}
    labels = [labels_by_remainder.get(index % 10, ["common"]) for index in range(200)]
    frozen_settings = {
        "encoder.head": head,
        "encoder.training.steps": 1,
        "encoder.training.learning_rate": 1e-9,
    }
    fitted = TextClassifier(
        model="encoder", encoder=encoder_directory, settings=frozen_settings
    ).fit(texts, labels)
    (member,) = fitted.classifier_.members.values()
    logits = member.scores(InputBatch(texts)).mean(axis=0)
    assert logits == pytest.approx([np.log(9), -np.log(9)], abs=1)


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    task = MultiLabelTask(("a", "b", "c"), (0.3, 0.5, 0.6))
    probabilities = rng.random((200, 3))
    targets = (rng.random((200, 3)) < probabilities).astype(np.int8)
    actual = task.compute_metrics(probabilities, task.decode_targets(targets))
    predictions = probabilities >= task.thresholds
    for average in ("macro", "micro", "weighted"):
        assert actual[f"{average}_f1"] == pytest.approx(
            metrics.f1_score(targets, predictions, average=average)
        )
    assert actual["accuracy"] == metrics.accuracy_score(targets, predictions)
    assert actual["roc_auc"] == pytest.approx(metrics.roc_auc_score(targets, probabilities))
    assert actual["macro_f1_interval"][0] < actual["macro_f1"] < actual["macro_f1_interval"][1]


@pytest.mark.parametrize("member", ["ngram", "probe", "encoder", "bilstm", "gpt"])
def test_every_member_learns_several_labels(
    member, make_multi_label_dataset, create_encoder, language_model_directory, tmp_path
):
    import transformers
    from torch import nn

    encoder = create_encoder(tmp_path / "tiny")
    model = transformers.AutoModel.from_pretrained(encoder)
    nn.init.normal_(model.get_input_embeddings().weight)
    model.save_pretrained(encoder)
    settings = {}
    if member not in ("ngram", "probe"):
        settings = {f"{member}.training.learning_rate": 0.005, f"{member}.training.epochs": 12}
    if member == "bilstm":
        settings |= {"bilstm.width": 16, "bilstm.dropout": 0, "stack.kind": "network"}
    pretrained_model = {"ngram": None, "gpt": language_model_directory}.get(member, encoder)
    classifier = TextClassifier(
        model=member, encoder=pretrained_model, settings=settings, verbose=False
    )
    classifier.fit(*make_multi_label_dataset(300)).save(tmp_path / "m")
    texts, labels = make_multi_label_dataset(100, seed=1)
    assert load(tmp_path / "m").evaluate(texts, labels)["macro_f1"] > 0.75  # The baseline is 0.5.
    assert load(tmp_path / "m").predict(texts).tolist() == classifier.predict(texts).tolist()


def test_cli_handles_indicator_columns(run_cli, make_multi_label_dataset, write_csv, tmp_path):
    texts, labels = make_multi_label_dataset(200)
    indicators = [["yes" if name in row else "no" for row in labels] for name in NAMES]
    data = write_csv("a.csv", ["text", *NAMES, "never"], texts, *indicators, ["0"] * 200)
    flags = [part for name in [*NAMES, "never"] for part in ("--label", name)]
    train_result = run_cli(
        "train", data, *flags, "--model", "ngram", "--out", tmp_path / "m", "--json"
    )
    results = json.loads(train_result.out)
    assert results["metric"] == "macro_f1"
    assert results["evaluations"]["held_out"]["per_class"][3]["f1"] is None
    assert "Threshold" in (tmp_path / "m/report.html").read_text(encoding="utf-8")

    new_texts = ["invoice refund parcel courier", "please help today", "crash login"]
    new_data = write_csv(
        "b.csv", ["text", "labels"], new_texts, ["billing,shipping", "[]", "technical|odd"]
    )
    rows = list(
        csv.DictReader(io.StringIO(run_cli("predict", tmp_path / "m", new_data, "--explain").out))
    )
    assert [row["prediction"] for row in rows] == ["billing, shipping", "[]", "technical"]
    output_path = tmp_path / "predictions.csv"
    run_cli("predict", tmp_path / "m", new_data, "--out", output_path)
    round_trip_result = run_cli(
        "evaluate", tmp_path / "m", output_path, "--label", "prediction", "--json"
    )
    assert [json.loads(round_trip_result.out)[key] for key in ("rows", "accuracy")] == [3, 1]
    evaluate_result = run_cli("evaluate", tmp_path / "m", new_data, "--json")
    assert json.loads(evaluate_result.out)["accuracy"] == pytest.approx(2 / 3)
    assert "'odd'" in evaluate_result.err
    assert "--probabilities" in run_cli("predict", tmp_path / "m", new_data, "--top-k", 2).err
    assert run_cli("compare", tmp_path / "m", tmp_path / "m", "--data", new_data).code == 0


def test_indicator_matrix_works_in_scikit_learn(make_multi_label_dataset):
    texts, labels = make_multi_label_dataset(150)
    y = np.array([[name in row for name in NAMES] for row in labels], int)
    classifier = TextClassifier(model="ngram", verbose=False)
    assert cross_val_score(classifier, texts, y, cv=2, scoring="f1_macro").min() > 0.85
    frame = pandas.DataFrame(y[:, ::-1], columns=NAMES[::-1])
    assert (
        classifier.fit(
            texts, frame, validation=make_multi_label_dataset(40, seed=2)
        ).classes_.tolist()
        == NAMES[::-1]
    )
    assert classifier.score(texts, sparse.csr_array(y[:, ::-1])) > 0.9


def test_single_element_lists_give_multiclass_task(make_dataset):
    texts, labels = make_dataset(60)
    classifier = TextClassifier(model="ngram", verbose=False).fit(
        texts, [[label] for label in labels]
    )
    assert classifier.predict(texts[:3]).tolist() == labels[:3]
    with pytest.raises(InputError, match="one label for each text"):
        classifier.evaluate(texts[:1], [NAMES])


def test_class_weights_do_not_move_the_optimal_logit():
    targets = torch.tensor([[1.0], [0], [0], [0]])
    logit = torch.tensor([1 / 3]).log().requires_grad_()
    log_class_weights = torch.tensor([2.0])
    LOSS_FUNCTIONS["binary_cross_entropy"](
        logit.expand(4, 1), targets, 0, log_class_weights
    ).backward()
    assert logit.grad.item() == pytest.approx(0, abs=1e-5)
