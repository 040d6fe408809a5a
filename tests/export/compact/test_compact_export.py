"""`export --compact`, with n-gram teachers on synthetic tickets."""

import json
import random

import model2vec
import numpy as np
import pytest
import tokenizers

from textlathe import InputError, TextClassifier, export_model, load
from textlathe.data.inputs import InputBatch
from textlathe.storage.layout import ROW_HASHES_FILE

LABELS = ["billing", "shipping", "technical"]
SYNONYMS = {"invoice": "bill", "parcel": "package", "crash": "freeze"}  # in no training text


@pytest.fixture(autouse=True)
def shorten_training(monkeypatch):
    monkeypatch.setattr("textlathe.export.compact.training._STEP_COUNT_RANGE", (60, 60))
    monkeypatch.setattr("textlathe.export.compact.transfer_set._MAX_VARIANT_COUNT", 500)


def train_teacher(directory, texts, labels, **fit_arguments):
    estimator = TextClassifier(model="ngram", verbose=False)
    estimator.fit(texts, labels, **fit_arguments).save(directory)
    return directory


@pytest.fixture(scope="module")
def teacher_directory(tmp_path_factory, make_dataset):
    return train_teacher(tmp_path_factory.mktemp("models") / "teacher", *make_dataset(300))


@pytest.fixture
def distill(teacher_directory, tmp_path):
    """Return a function that returns the result of an export, and the loaded student."""

    def distill(texts, labels=None, teacher=teacher_directory, **options):
        result = export_model(
            teacher,
            tmp_path / "student",
            compact=True,
            texts=texts,
            labels=labels,
            verbose=False,
            **options,
        )
        return result, load(tmp_path / "student")

    return distill


def test_student_is_a_complete_classifier_without_texts(distill, make_dataset, tmp_path):
    texts, labels = make_dataset(300, seed=1)
    result, student = distill([f"{text} zanzibar" for text in texts], labels)
    assert result["encoder"] is None  # The tests are offline.
    assert any("without pretrained word vectors" in note for note in result["notes"])
    assert result["scores"]["exported"] > 0.95
    assert result["estimated_scores"] is None

    test_texts, test_labels = make_dataset(150, seed=2)
    assert student.score(test_texts, test_labels) > 0.95
    assert student.unsure(test_texts, 0.9).mean() < 0.2
    scores = student.out_of_scope_score(["my invoice refund zanzibar", "qxzv wpfk", ""])
    assert scores[0] < scores[1] == scores[2] == 1
    for path in (tmp_path / "student").rglob("*.*"):
        assert b"zanzibar" not in path.read_bytes()


def test_training_file_gives_an_estimate_and_no_measurement(distill, make_dataset):
    texts, labels = make_dataset(300)
    near_duplicates = [f"{text} thanks" for text in texts if len(text.split()) > 9]
    result, _ = distill(texts + near_duplicates, labels + [None] * len(near_duplicates))
    assert result["scores"] is None
    assert result["agreement"] is None
    assert result["estimated_scores"]["rows"] == 300


def test_labels_that_the_teacher_memorized_do_not_inflate_the_estimate(distill, tmp_path):
    # Each word is in about three texts, so the teacher can fit labels that are only noise.
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(1000)]
    texts = [" ".join(rng.sample(words, 10)) for _ in range(300)]
    labels = [rng.choice(["yes", "no"]) for _ in texts]
    # These rows give the teacher a signal. Without one, its stack would ignore the n-grams.
    for index in range(0, len(texts), 2):
        texts[index] += f" {labels[index]}"
    unlabeled_texts = [" ".join(rng.sample(words, 10)) for _ in range(1500)]
    teacher = train_teacher(tmp_path / "teacher", texts, labels)
    result, _ = distill(texts + unlabeled_texts, labels + [None] * 1500, teacher=teacher)
    best_possible_accuracy = 0.75
    assert result["estimated_scores"]["exported"] < best_possible_accuracy + 0.06


def test_scores_cover_only_rows_that_are_new_to_both_models(distill, make_dataset):
    texts, labels = make_dataset(300)
    new_texts, new_labels = make_dataset(200, seed=1)
    # No model can know labels that are random, unless it trained on them.
    random.Random(0).shuffle(new_labels)
    new_texts = [f"{text} id{index}" for index, text in enumerate(new_texts)]
    result, _ = distill(texts + new_texts, labels + new_labels)
    assert 100 <= result["scores"]["rows"] <= 200
    assert result["scores"]["exported"] < 0.5


def test_unlabeled_texts_give_agreement_and_no_accuracy(distill, make_dataset):
    result, student = distill(make_dataset(300, seed=1)[0])
    assert result["scores"] is None
    assert result["estimated_scores"] is None
    assert result["agreement"]["fraction"] > 0.95
    assert any("thresholds rest on" in note for note in result["notes"])
    assert student.score(*make_dataset(150, seed=2)) > 0.95


def test_thresholds_without_labels_reflect_the_teachers_errors(distill, make_dataset, tmp_path):
    texts, labels = make_dataset(600)
    rng = random.Random(0)
    noisy_labels = [rng.choice(labels) if rng.random() < 0.5 else label for label in labels]
    teacher = train_teacher(tmp_path / "noisy", texts, noisy_labels)  # at best 67% are correct
    result, student = distill(make_dataset(600, seed=1)[0], teacher=teacher)
    assert result["agreement"]["fraction"] > 0.9
    assert student.classifier_.risk_coverage[-1].accuracy < 0.75


def test_overlap_covers_the_rows_of_both_models(distill, make_dataset):
    student_texts = [f"{text} new" for text in make_dataset(150, seed=1)[0]]
    _, student = distill(student_texts)
    inputs = InputBatch([make_dataset(1)[0][0], student_texts[0], "an unseen text"])
    assert student.classifier_.find_overlap(inputs).tolist() == [True, True, False]


def test_teacher_without_row_hashes_has_no_new_rows(distill, make_dataset, tmp_path):
    teacher = train_teacher(tmp_path / "teacher", *make_dataset(90))
    (teacher / "members" / ROW_HASHES_FILE).unlink()
    result, student = distill(*make_dataset(200, seed=1), teacher=teacher)
    assert result["scores"] is None
    assert student.classifier_.row_hashes is None


def test_multi_label_student_of_an_export_has_its_own_thresholds(distill, make_dataset, tmp_path):
    def make_tagged_dataset(seed):
        texts, labels = make_dataset(300, seed)
        texts = [f"{text} asap" if index % 4 == 0 else text for index, text in enumerate(texts)]
        tags = [[label, "urgent"][: 1 + (index % 4 == 0)] for index, label in enumerate(labels)]
        return texts, tags

    teacher = train_teacher(tmp_path / "tagged", *make_tagged_dataset(0))
    export_model(teacher, tmp_path / "onnx", verbose=False)
    result, student = distill(*make_tagged_dataset(1), teacher=tmp_path / "onnx")
    assert result["scores"]["metric"] == "macro_f1"
    assert student.evaluate(*make_tagged_dataset(2))["macro_f1"] > 0.9
    assert student.classifier_.task.thresholds != load(teacher).classifier_.task.thresholds


def test_script_without_spaces_is_distilled(distill, make_dataset, tmp_path):
    def translate(texts):
        table = {ord("a") + index: 0x4E00 + index for index in range(26)} | {ord(" "): None}
        return [text.translate(table) for text in texts]

    texts, labels = make_dataset(300)
    teacher = train_teacher(tmp_path / "ideographs", translate(texts), labels)
    _, student = distill(translate(texts), teacher=teacher)
    test_texts, test_labels = make_dataset(150, seed=1)
    assert student.score(translate(test_texts), test_labels) > 0.9


def test_static_table_generalizes_to_words_outside_the_data(distill, make_dataset, tmp_path):
    texts, labels = make_dataset(300)
    rows = list(zip(texts, labels, strict=True))
    words = ["[UNK]", *sorted({word for text in texts for word in text.split()}), "zebra"]
    label_fractions = [  # so that the vectors of one topic's words are similar
        np.mean([np.array(LABELS) == label for text, label in rows if word in text] or [[0] * 3], 0)
        for word in words
    ]
    vectors = (label_fractions @ np.random.default_rng(0).normal(size=(3, 16))).astype(np.float32)
    vectors = np.vstack([vectors, vectors[[words.index(word) for word in SYNONYMS]]])
    ids = {word: index for index, word in enumerate([*words, *SYNONYMS.values()])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "[UNK]"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    model2vec.StaticModel(vectors, tokenizer).save_pretrained(tmp_path / "table")

    _, student = distill([*texts, "zebra"], [*labels, None], encoder=str(tmp_path / "table"))
    assert student.predict(list(SYNONYMS.values())).tolist() == LABELS


def test_time_limits_the_texts_that_the_teacher_scores(distill, make_dataset):
    result, student = distill(make_dataset(600, seed=1)[0], time=1e-6)
    assert (result["texts"], result["variants"]) == (256, 0)
    assert any("The time ended" in note for note in result["notes"])
    assert student.score(*make_dataset(150, seed=2)) > 0.9


def test_command_reads_labeled_and_unlabeled_files(
    run_cli, write_csv, teacher_directory, make_dataset, tmp_path
):
    labeled = write_csv("labeled.csv", ["text", "label"], *make_dataset(200, seed=1))
    unlabeled = tmp_path / "unlabeled.txt"
    unlabeled.write_text("\n".join(make_dataset(100, seed=2)[0]), encoding="utf-8")
    student = tmp_path / "student"
    arguments = ["--compact", "--data", labeled, "--data", unlabeled, "--out", student]
    output = run_cli("export", teacher_directory, *arguments)
    assert output.code == 0
    assert "300 texts, of which 200 have a label" in output.err
    assert all(part in output.out for part in ("MB", "texts/s", "accuracy on", "agrees"))

    test = write_csv("test.csv", ["text", "label"], *make_dataset(90, seed=3))
    assert json.loads(run_cli("evaluate", student, test, "--json").out)["accuracy"] > 0.95
    assert run_cli("predict", student, test, "--explain", "--out-of-scope").code == 0
    assert run_cli("compare", teacher_directory, student, "--data", test).code == 0
    assert not json.loads(run_cli("drift", student, test, "--json").out)["drift_detected"]


def test_rows_of_the_teachers_groups_are_not_new(run_cli, write_csv, make_dataset, tmp_path):
    texts, labels = make_dataset(400)
    header = ["text", "label", "customer"]
    customers = [f"C{index % 50}" for index in range(400)]
    train = write_csv("train.csv", header, texts[:200], labels[:200], customers[:200])
    teacher = tmp_path / "teacher"
    run_cli("train", train, "--model", "ngram", "--group-column", "customer", "--out", teacher)
    data = write_csv("all.csv", header, texts, labels, customers)
    output = run_cli("export", teacher, "--compact", "--data", data, "--out", tmp_path / "student")
    assert "0 are new to the model" in output.err
    assert "was not measured" in output.out


def test_invalid_requests_fail_before_any_work(teacher_directory, make_dataset, tmp_path):
    texts, labels = make_dataset(150)
    pair_teacher = train_teacher(tmp_path / "pairs", list(zip(texts, texts, strict=True)), labels)
    output_directory = tmp_path / "student"
    for teacher, options, message in [
        (pair_teacher, {"texts": texts}, "pairs of texts"),
        (teacher_directory, {}, "Pass the training data"),
        (teacher_directory, {"texts": texts[:50] * 3}, "at least 100 distinct texts"),
        (teacher_directory, {"texts": texts, "labels": labels[:5]}, "labels has 5"),
        (teacher_directory, {"texts": texts, "labels": ["x"] * 150}, "No row has a label of"),
        (teacher_directory, {"texts": texts, "tolerance": 0.01}, "does not apply"),
        (teacher_directory, {"texts": texts, "time": "soon"}, "not a duration"),
        (teacher_directory, {"texts": texts, "encoder": "missing/table"}, "could not be opened"),
    ]:
        with pytest.raises(InputError, match=message):
            export_model(teacher, output_directory, compact=True, verbose=False, **options)
        assert not (output_directory / "model.json").exists()
    with pytest.raises(InputError, match="applies only"):
        export_model(teacher_directory, output_directory, labels=labels)
