"""A fine-tuned member follows its encoder's specification, also once it is saved or exported."""

import json

import pytest
import transformers
from torch import nn

from textlathe import InputError, TextClassifier, load
from textlathe.data.inputs import InputBatch
from textlathe.export.transformers.exporter import export_to_transformers
from textlathe.inference.pretrained_encoder import open_encoder

pytestmark = pytest.mark.usefixtures("force_float32")


@pytest.fixture
def fine_tune(make_dataset, tmp_path):
    """Return a function that trains and saves a model, and returns its scorer."""

    def fine_tune(directory, inputs=None, **settings):
        texts, labels = make_dataset(45)
        settings = {
            "training.learning_rate": 0.003,
            "training.epochs": 1,
            "engine": "torch",
        } | settings
        classifier = TextClassifier(
            model="encoder",
            encoder=str(directory),
            settings={f"encoder.{key}": value for key, value in settings.items()},
            verbose=False,
        )
        classifier.fit(inputs or texts, labels).save(tmp_path / "model")
        (scorer,) = classifier.classifier_.members.values()
        return scorer

    return fine_tune


@pytest.mark.parametrize(("architecture", "mode"), [("bert", "cls"), ("qwen3", "lasttoken")])
def test_saved_member_keeps_its_pooling_and_its_trained_dense_layer(
    create_sentence_transformer, fine_tune, make_dataset, tmp_path, architecture, mode
):
    directory = create_sentence_transformer(
        architecture, mode, prompt="help ", dense_activations=[nn.Tanh()], max_length=9
    )
    scorer = fine_tune(directory)
    pooling = scorer.network.pooling
    assert (pooling.modes, scorer.tokenizer.prefix, scorer.tokenizer.max_tokens) == (
        (mode,),
        "help ",
        9,
    )
    initial_weight = open_encoder(str(directory)).pooling.dense_layers[0].weight
    assert 0 < abs(pooling.dense_layers[0].weight - initial_weight).max() < 0.02

    manifest = json.loads((tmp_path / "model/model.json").read_text())
    assert manifest["members"][0]["network"]["type"] == "pooling_encoder"
    inputs = InputBatch(make_dataset(8, seed=1)[0])
    (loaded_scorer,) = load(tmp_path / "model").classifier_.members.values()
    assert loaded_scorer.scores(inputs) == pytest.approx(scorer.scores(inputs), abs=1e-2)


def test_mean_head_overrides_the_specification(create_sentence_transformer, fine_tune):
    directory = create_sentence_transformer(pooling_mode="cls", dense_activations=[nn.Tanh()])
    assert fine_tune(directory, head="mean").network.pooling.is_plain_mean


@pytest.mark.parametrize(
    ("architecture", "options", "has_pairs"),
    [
        ("bert", {"pooling_mode": "cls", "lowercase": True}, False),
        ("distilbert", {"pooling_mode": "cls", "dense_activations": [None]}, False),
        ("roberta", {"dense_activations": [None, None], "prompt": "help: "}, False),
        ("bert", {"name": "e5-small"}, True),
    ],
)
def test_transformers_pipeline_reproduces_the_member(
    create_sentence_transformer, fine_tune, make_dataset, tmp_path, architecture, options, has_pairs
):
    texts = make_dataset(45)[0]
    pairs = list(zip(texts, reversed(texts), strict=True))
    scorer = fine_tune(
        create_sentence_transformer(architecture, **options), pairs if has_pairs else None
    )
    assert bool(scorer.tokenizer.prefix) == (options.get("pooling_mode") != "cls")
    export_to_transformers(tmp_path / "model", tmp_path / "export")

    inputs = InputBatch(["My REFUND", *texts[:3]], texts[3:7] if has_pairs else None)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "export")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "export")
    logits = model(**tokenizer(*inputs.text_fields, padding=True, return_tensors="pt")).logits
    assert logits.detach().numpy() == pytest.approx(scorer.scores(inputs), abs=1e-3)


def test_transformers_export_rejects_a_pooling_that_it_cannot_represent(
    create_sentence_transformer, fine_tune, tmp_path
):
    fine_tune(create_sentence_transformer(pooling_mode="max"))
    with pytest.raises(InputError, match=r"max-pooling head.*encoder\.head=stock"):
        export_to_transformers(tmp_path / "model", tmp_path / "export")
