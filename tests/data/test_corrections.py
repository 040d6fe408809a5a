"""Corrections replace the labels of the same texts, and add the other texts."""

import csv
import random

import numpy as np
import pytest

from textlathe.data.corrections.reading import read_corrections
from textlathe.data.dataset_reading import read_dataset
from textlathe.data.io.writers import open_writer
from textlathe.data.schema.columns import ANY_COLUMNS, Columns
from textlathe.data.training_data import prepare_training_data
from textlathe.errors import InputError

TRAINING = "text,team\nlost card,cards\nlate refund,refunds\nLost  Card,cards\nnew pin,cards\n"
LABELS = ["cards", "refunds", "cards", "cards"]


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def correct(write_file, warnings):
    def correct(*corrections, training=TRAINING, columns=ANY_COLUMNS, **auxiliary_columns):
        path = write_file("train.csv", training)
        dataset = read_dataset([path], columns, auxiliary_columns=auxiliary_columns)
        paths = [write_file(f"fix{index}.csv", text) for index, text in enumerate(corrections)]
        sources = read_corrections(paths, dataset)
        return prepare_training_data(dataset, warnings.append, corrections=sources)[0]

    return correct


def test_all_copies_are_replaced_and_other_texts_added(correct, warnings):
    dataset = correct("text,team\nnew pin,cards\n LOST card,Refunds\nmy money,refunds\n")
    assert dataset.targets == ["refunds", "refunds", "refunds", "cards", "refunds"]
    assert dataset.is_corrected.tolist() == [True, False, True, False, True]
    assert dataset.format_location(4) == "fix0.csv, line 4"
    assert "Corrections: 1 replaced (in 2 rows), 1 unchanged, 1 added." in dataset.format_summary()
    assert not warnings


@pytest.mark.parametrize(
    "corrections",
    [
        "message,queue\nnew pin,refunds\n",
        "id;Comment;who;should be\n1;new pin;Ann;refunds\n",
        "text,prediction,confidence\nnew pin,refunds,0.6\n",
        "text,team,prediction,confidence\nnew pin,,refunds,0.6\n",
        "text,team,prediction,confidence\nnew pin,refunds,refunds,0.6\n",
        "text,team,prediction,correction\nnew pin,cards,cards,refunds\n",
        "text,team,Corrected label\nnew pin,cards,refunds\nlost card,refunds,\n",
        "text,team,corrected\nnew pin,refunds,yes\n",
        "place,text,label,suggestion,confidence\nline 5,new pin,refunds,cards,0.6\n",
        "place,text,suggestion,confidence\nline 5,new pin,refunds,0.6\n",
    ],
)
def test_label_column_is_found(correct, corrections):
    assert correct(corrections).targets == [*LABELS[:3], "refunds"]


@pytest.mark.parametrize(
    "rows",
    ["new pin,cards,refunds", "new pin,refunds,cards", "new pin,cards,cards\nother,,refunds"],
)
def test_conflicting_label_and_prediction_columns_are_rejected(correct, rows):
    with pytest.raises(InputError, match=r"'team' and 'prediction' differ.*Delete the one"):
        correct(f"text,team,prediction\n{rows}\n")


def test_ambiguous_label_column_is_rejected(correct):
    with pytest.raises(InputError, match="Rename it to 'correction'"):
        correct("text,before,after\nnew pin,cards,refunds\n")


@pytest.mark.parametrize("corrections", ["text,team\n", "text,team\nnew pin,\n"])
def test_file_without_labels_corrects_nothing(correct, corrections, capsys):
    assert correct(corrections).targets == LABELS
    assert "corrects nothing" in capsys.readouterr().err


def test_unread_suggestion_column_is_reported(correct, warnings):
    assert correct("text,label,suggestion\nnew pin,cards,refunds\n").targets == LABELS
    assert "column `suggestion`, rename it" in warnings[0]


def test_later_file_wins_without_a_warning(correct, warnings):
    dataset = correct(
        "text,team\nnew pin,refunds\nx,cards\n", "text,team\nnew pin,cards\nx,refunds"
    )
    assert dataset.targets == [*LABELS, "refunds"]
    assert not warnings


def test_conflict_within_a_file_names_both_lines(correct, warnings):
    assert correct("text,team\nnew pin,cards\nNew pin,refunds\n").targets[3] == "refunds"
    assert "fix0.csv, line 2 and fix0.csv, line 3" in warnings[0]


def test_empty_text_matches_nothing(correct, warnings):
    dataset = correct("text,team\n,refunds\n", training=f"{TRAINING},cards\n")
    assert dataset.targets == [*LABELS, "cards"]
    assert "1 row without a text" in warnings[0]


def test_new_label_is_reported_with_a_similar_one(correct, warnings):
    assert correct("text,team\nnew pin,refnds\n").targets[3] == "refnds"
    assert "'refnds' is a misspelling of 'refunds'" in warnings[0]


def test_pair_must_match_in_both_texts(correct):
    training = "premise,hypothesis,label\na,b,yes\na,c,yes\nd,e,no\n"
    dataset = correct("text,pair,label\na,c,no\nb,a,no\n", training=training)
    assert dataset.targets == ["yes", "no", "no", "no"]


@pytest.mark.parametrize(
    "corrections", ["subject,body,label\n'-a,'=b,y\n", 'text,label\n"\'-a\n=b",y\n']
)
def test_joined_and_escaped_text_matches(correct, corrections):
    training = "subject,body,label\n-a,=b,x\nc,d,y\n"
    dataset = correct(corrections, training=training, columns=Columns(text=("subject", "body")))
    assert dataset.targets == ["y", "y"]


@pytest.mark.parametrize(
    ("training", "columns"),
    [
        ('text,tags\na,x\nb,"x, y"\n', ANY_COLUMNS),
        ("text,x,y\na,1,0\nb,1,1\n", Columns(label=("x", "y"))),
    ],
)
def test_label_sets_are_replaced(correct, training, columns):
    dataset = correct('text,prediction\na,"Y, x"\nb,[]\nc,y\n', training=training, columns=columns)
    assert dataset.targets == [("y", "x"), (), ("y",)]


def test_correction_cannot_change_the_task(correct):
    with pytest.raises(InputError, match=r"fix0\.csv, line 2: the correction has 2 labels"):
        correct('text,labels\nnew pin,"cards, refunds"\n')
    with pytest.raises(InputError, match="'z' is not among the 0/1 label columns"):
        correct(
            "text,label\na,z\n", training="text,x,y\na,1,0\n", columns=Columns(label=("x", "y"))
        )


def test_added_rows_take_their_own_or_default_auxiliary_values(correct):
    header = "text,label,user,day,w\n"
    dataset = correct(
        f"{header}a,y,9,01/01/2020,9\nd,y,2.0,01/02/2026,7\n",
        "text,label\ne,x\nc,y\n",
        training=f"{header}a,x,1,13/01/2026,2\nb,y,2,14/01/2026,4\nc,x,3,,0\n",
        group="user",
        date="day",
        weight="w",
    )
    assert dataset.inputs.first == ["a", "b", "d", "e", "c"]
    assert dataset.group_ids.tolist() == [0, 1, 1, 2, 3]
    assert dataset.weights.tolist() == [2, 4, 7, 4, 4]
    days = (dataset.timestamps - dataset.timestamps[0]) / 86_400
    np.testing.assert_array_equal(days, [0, 1, 19, np.nan, np.nan])


def test_validation_row_is_relabeled_and_not_added(write_file):
    training = read_dataset([write_file("train.csv", TRAINING)])
    validation = read_dataset([write_file("dev.csv", "text,label\nmy money,cards\n")])
    sources = read_corrections([write_file("fix.csv", "text,team\nmy money,refunds\n")], training)
    training, validation = prepare_training_data(
        training, pytest.fail, validation=validation, corrections=sources
    )
    assert (training.targets, validation.targets) == (LABELS, ["refunds"])
    assert "1 replaced in the validation data" in training.format_summary()


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".jsonl", ".parquet"])
def test_every_written_correction_takes_effect(write_csv, tmp_path, suffix):
    rng = random.Random(suffix)
    tokens = ["=", "+", "-", "@", "'", '"', ",", ";", " ", "\n", "\t", "é", "SUM(A1)", "word"]
    texts = [f"{''.join(rng.choices(tokens, k=3))}text {index}" for index in range(300)]
    label_names = ["-neg", "+pos", "other"]
    labels = rng.choices(label_names, k=200)
    training = read_dataset([str(write_csv("train.csv", ["text", "label"], texts[:200], labels))])
    corrections = {text: rng.choice(label_names) for text in rng.sample(texts, 150)}
    path = tmp_path / f"fix{suffix}"
    with open_writer(path, ["text", "prediction"]) as writer:
        writer.write_rows([list(row) for row in corrections.items()])
    sources = read_corrections([str(path)], training)
    dataset, _ = prepare_training_data(training, pytest.fail, corrections=sources)
    expected = dict(zip(texts[:200], labels, strict=True)) | corrections
    assert dataset.targets == list(expected.values())


def test_edited_label_errors_are_applied_and_not_listed_again(
    run_cli, make_dataset, write_csv, tmp_path
):
    texts, labels = make_dataset(150)
    for index in (10, 20, 30):
        labels[index] = labels[index + 1]
    weights = [0] * 5 + [1] * 145
    path = write_csv("train.csv", ["text", "label", "w"], texts, labels, weights)
    train_command = ["train", path, "--weight-column", "w", "--model", "ngram", "--out"]

    def list_label_errors(model_directory):
        result = run_cli("label-errors", model_directory, path)
        assert result.code == 0, result.err
        return list(csv.DictReader(result.out.splitlines()))

    run_cli(*train_command, tmp_path / "old")
    errors = list_label_errors(tmp_path / "old")
    assert {error["place"] for error in errors} == {"line 12", "line 22", "line 32"}
    edited_row = errors[0] | {"label": errors[0]["suggestion"]}
    fixes_path = write_csv("fixes.csv", list(edited_row), *([cell] for cell in edited_row.values()))
    log = run_cli(*train_command, tmp_path / "new", "--corrections", fixes_path).err
    assert "1 replaced, 0 unchanged, 0 added" in log
    assert "predicts the corrected label for 1 of 1 corrected row" in log
    locations = {error["place"] for error in list_label_errors(tmp_path / "new")}
    assert locations == {error["place"] for error in errors[1:]}
