"""Exports of annotation tools, issue trackers and databases.

Each export_* function takes (text, labels) rows, and returns a file name and its content.
"""

import csv
import io
import json
import random
import zipfile

import pytest

from textlathe.data.dataset_reading import read_dataset
from textlathe.data.prediction_input import open_prediction_input
from textlathe.data.schema.columns import Columns
from textlathe.errors import InputError
from textlathe.tasks.labels import get_target_labels

LABELS = ["billing", "C#", "late delivery"]


def format_csv(header, rows):
    content = io.StringIO()
    csv.writer(content).writerows([header, *rows])
    return content.getvalue()


def format_json_lines(records):
    return "\n".join(map(json.dumps, records))


def make_zip(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def make_annotation(choices, **fields):
    result = {"from_name": "team", "type": "choices", "value": {"choices": choices}}
    return {"result": [result], **fields}


def make_choices(labels):
    return labels[0] if len(labels) == 1 else {"choices": labels}


def make_categories(labels):
    return {label: float(label in labels) for label in LABELS}


def export_label_studio(rows):
    tasks = [
        {"id": index, "data": {"text": text}, "annotations": [make_annotation(labels)]}
        for index, (text, labels) in enumerate(rows)
    ]
    return "a.json", json.dumps(tasks)


def export_label_studio_min(rows):
    metadata = {"id": 1, "annotator": 1, "annotation_id": 1, "lead_time": 2.5}
    records = [{"text": text, "team": make_choices(labels), **metadata} for text, labels in rows]
    return "a.json", json.dumps(records)


def export_label_studio_csv(rows):
    cells = [
        [1, "ann", labels[0] if len(labels) == 1 else json.dumps({"choices": labels}), text]
        for text, labels in rows
    ]
    return "a.csv", format_csv(["annotation_id", "annotator", "team", "text"], cells)


def export_prodigy(rows):
    options = [{"id": label, "text": label} for label in LABELS]
    records = [
        {"text": text, "options": options, "accept": labels, "answer": "accept"}
        for text, labels in rows
    ]
    records.append({"text": "skipped", "accept": ["billing"], "answer": "ignore"})
    return "a.jsonl", format_json_lines(records)


def export_doccano_csv(rows):
    cells = [[1, text, "#".join(labels), "[]"] for text, labels in rows]
    content = format_csv(["id", "text", "label", "Comments"], cells)
    return "a.zip", make_zip({"all.csv": content})


def export_spacy(rows):
    records = [{"text": text, "cats": make_categories(labels)} for text, labels in rows]
    return "a.jsonl", format_json_lines(records)


def export_spacy_tuples(rows):
    return "a.json", json.dumps(
        [[text, {"cats": make_categories(labels)}] for text, labels in rows]
    )


def export_spacy_paragraphs(rows):
    paragraphs = [
        {"raw": text, "cats": [{"label": label, "value": 1} for label in labels]}
        for text, labels in rows
    ]
    return "a.json", json.dumps([{"id": 0, "paragraphs": paragraphs}])


def export_spacy_through_pandas(rows):
    cells = [[text, make_categories(labels)] for text, labels in rows]
    return "a.csv", format_csv(["text", "cats"], cells)


def export_jira(rows):
    cells = [[text, *labels, "", ""][:4] for text, labels in rows]
    return "a.csv", format_csv(["Summary", "Labels", "Labels", "Labels"], cells)


def export_java_lists(rows):
    cells = [[text, f"[{', '.join(labels)}]"] for text, labels in rows]
    return "a.csv", format_csv(["text", "category"], cells)


def export_postgresql_arrays(rows):
    cells = [[text, "{" + ",".join(map(json.dumps, labels)) + "}"] for text, labels in rows]
    cells = [[text, array.replace('"billing"', "billing")] for text, array in cells]
    return "a.csv", format_csv(["text", "tags"], cells)


EXPORTERS = [
    export_label_studio,
    export_label_studio_min,
    export_label_studio_csv,
    export_prodigy,
    export_doccano_csv,
    export_spacy,
    export_spacy_tuples,
    export_spacy_paragraphs,
    export_spacy_through_pandas,
    export_jira,
    export_java_lists,
    export_postgresql_arrays,
]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("export", EXPORTERS)
def test_export_round_trips(export, seed, write_file):
    rng = random.Random(seed)
    texts = [f'my "ticket", number {index}' for index in range(30)]
    label_lists = [rng.sample(LABELS, rng.choice([1, 1, 2, 3])) for _ in texts]
    name, content = export(list(zip(texts, label_lists, strict=True)))
    path = write_file(name, content)

    dataset = read_dataset([path])
    assert dataset.inputs.first == texts
    assert [set(get_target_labels(target)) for target in dataset.targets] == list(
        map(set, label_lists)
    )
    assert read_dataset([path], model_columns=dataset.columns).digest == dataset.digest
    ((_, inputs),) = open_prediction_input([path], dataset.columns)
    assert inputs.first[: len(texts)] == texts


def test_label_studio_label_is_ground_truth_or_majority(write_file):
    vote_a = make_annotation(["a"])
    vote_b = make_annotation(["b"])
    annotations = {
        "majority": [vote_a, vote_b, vote_b],
        "tie": [vote_a, vote_b],
        "ground truth": [vote_b, vote_b, make_annotation(["a"], ground_truth=True)],
        "cancelled": [make_annotation(["b"], was_cancelled=True)],
        "not annotated": [],
    }
    tasks = [{"data": {"text": key}, "annotations": value} for key, value in annotations.items()]
    dataset = read_dataset([write_file("a.json", json.dumps(tasks))])
    assert dataset.inputs.first == ["majority", "ground truth"]
    assert dataset.targets == ["b", "a"]
    assert dataset.unlabeled_row_count == 3
    assert "disagree on 2 labels. The majority decides; 1 tie" in dataset.warnings[0]


def test_label_studio_annotation_takes_precedence_over_imported_label(write_file):
    task = {"data": {"text": "t", "label": "old"}, "annotations": [make_annotation(["new"])]}
    assert read_dataset([write_file("a.json", json.dumps([task]))]).targets == ["new"]


def test_rejected_prodigy_row_is_unlabeled_unless_the_decision_is_the_label(write_file):
    decisions = ["accept", "reject", " Ignore"]
    records = [{"text": decision, "label": "spam", "answer": decision} for decision in decisions]
    path = write_file("a.jsonl", format_json_lines(records))
    dataset = read_dataset([path])
    assert dataset.inputs.first == ["accept"]
    assert dataset.unlabeled_row_count == 2
    assert "1 row with answer=reject" in dataset.warnings[0]
    assert read_dataset([path], Columns(label=("answer",))).targets == ["accept", "reject"]


SPAN_RESULT = {"from_name": "label", "value": {"start": 0, "end": 1, "labels": ["PER"]}}
INVALID_FILES = {
    "answer.jsonl": ('{"text": "a", "label": "x", "_task_hash": 1, "answer": "no"}', "Prodigy"),
    "keys.jsonl": ('{"text": "a", "label": "x"}\n{"text": "b", "Label": "y"}', "'label', 'Label'"),
    "floats.csv": ('text,label\na,"[1.0, 0.0, 0.0]"\n', "line 2: .*position"),
    "numpy.csv": ("text,labels\na,[1. 0. 0.]\n", "line 2: .*position"),
    "flags.csv": ('text,labels\na,"[True, False]"\n', "line 2: .*position"),
    "pairs.csv": ('text,labels\na,\nb,"[1, 0]"\nc,"[0, 1]"\n', "line 3: .*position"),
    "soft.jsonl": ('{"text": "a", "label": [0.9, 0.1]}', "position"),
    "scores.jsonl": ('{"text": "a", "cats": {"x": 0.7}}', "scores, not labels"),
    "spans.jsonl": ('{"text": "a", "label": [[0, 1, "PER"]]}', "Spans"),
    "spans.json": (
        json.dumps([{"data": {"text": "a"}, "annotations": [{"result": [SPAN_RESULT]}]}]),
        "Spans",
    ),
    "task.json": ('[{"data": {"text": "a"}, "annotations": [1]}]', "record 1: .*Label Studio"),
    "annotators.csv": ("text,label,label\na,x,x\nb,y,\n", "2 columns are named 'label'"),
}


@pytest.mark.parametrize("name", INVALID_FILES)
def test_unsupported_export_error_names_the_file_and_the_cause(write_file, name):
    content, cause = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_dataset([write_file(name, content)])
