"""Train model2vec's classifier and fastText, with settings chosen on rows of the training file.

A predictor is a function from a list of texts to their labels.
"""

import re

import numpy as np
from sklearn.model_selection import train_test_split

VALIDATION_FRACTION = 0.1
MODEL2VEC_SETTINGS = [{"token_dropout": 0.0}, {"token_dropout": 0.2}]
# The arguments that fastText's autotuning searches.
FASTTEXT_ARGUMENTS = ("epoch", "lr", "dim", "wordNgrams", "bucket", "minn", "maxn")
FASTTEXT_LABEL_PREFIX = "__label__"
PUNCTUATION_PATTERN = re.compile(r"([^\w\s])")


def split_validation(table):
    return train_test_split(table, test_size=VALIDATION_FRACTION, random_state=0)


def train_model2vec(table, pretrained_name, directory, max_epochs=-1):
    """Save the best of MODEL2VEC_SETTINGS. Each stops early on the validation rows."""
    from model2vec.train import StaticModelForClassification

    train, validation = (rows.to_dict("list") for rows in split_validation(table))
    best_accuracy = -1
    for settings in MODEL2VEC_SETTINGS:
        classifier = StaticModelForClassification.from_pretrained(pretrained_name)
        classifier.fit(
            train["text"],
            train["label"],
            X_val=validation["text"],
            y_val=validation["label"],
            max_epochs=max_epochs,
            **settings,
        )
        pipeline = classifier.to_pipeline()
        accuracy = np.mean(pipeline.predict(validation["text"]) == validation["label"])
        if accuracy > best_accuracy:
            best_accuracy = accuracy
            pipeline.save_pretrained(str(directory))


def build_model2vec_predictor(directory):
    """Return the predictor of model2vec's pipeline for deployment, which needs no torch."""
    from model2vec.inference import StaticModelPipeline

    return StaticModelPipeline.from_pretrained(directory).predict


def preprocess_for_fasttext(text):
    """Lowercase text and separate its punctuation, as fastText's tutorial does."""
    return PUNCTUATION_PATTERN.sub(r" \1 ", text.lower()).replace("\n", " ")


def train_fasttext(table, directory, autotune_seconds):
    """Save a model of all rows, with the arguments that autotuning finds on a split of them."""
    import fasttext

    def write_rows(name, rows):
        lines = (
            f"{FASTTEXT_LABEL_PREFIX}{label} {preprocess_for_fasttext(text)}\n"
            for text, label in zip(rows["text"], rows["label"], strict=True)
        )
        path = directory.with_name(f"fasttext-{name}.txt")
        path.write_text("".join(lines), encoding="utf-8")
        return str(path)

    train, validation = split_validation(table)
    tuned_model = fasttext.train_supervised(
        write_rows("train", train),
        autotuneValidationFile=write_rows("validation", validation),
        autotuneDuration=autotune_seconds,
        verbose=0,
    )
    tuned_arguments = tuned_model.f.getArgs()
    arguments = {name: getattr(tuned_arguments, name) for name in FASTTEXT_ARGUMENTS}
    model = fasttext.train_supervised(write_rows("all", table), verbose=0, **arguments)
    directory.mkdir()
    model.save_model(str(directory / "model.bin"))


def build_fasttext_predictor(directory):
    import fasttext

    model = fasttext.load_model(str(directory / "model.bin"))

    def predict_labels(texts):
        top_labels, _ = model.predict([preprocess_for_fasttext(text) for text in texts])
        return [label.removeprefix(FASTTEXT_LABEL_PREFIX) for (label,) in top_labels]

    return predict_labels
