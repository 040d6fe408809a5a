"""Train one tuned classification baseline, and print its test accuracy and training time as JSON.

classification.py and reliability.py run this script in a subprocess, so that the time includes
the imports, as it does for textlathe.
"""

import time

START_TIME = time.monotonic()

import argparse
import json
import sys
import tempfile
from contextlib import redirect_stdout

import pandas

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256
EPOCH_COUNT = 3
VALIDATION_FRACTION = 0.1  # of the training rows, if there is no validation file


def get_elapsed_seconds():
    return time.monotonic() - START_TIME


def read_table(path):
    """Read a Parquet file, except for SNLI's rows without a consensus label."""
    table = pandas.read_parquet(path)
    return table[table["label"] != "-"].reset_index(drop=True)


def split_validation_rows(table):
    """Return the training rows and the validation rows of a data set without a validation file."""
    validation = table.sample(frac=VALIDATION_FRACTION, random_state=0)
    return table.drop(validation.index), validation


def get_text_columns(table):
    return [column for column in table.columns if column != "label"]


def run_svm(train, validation, test, args):
    """Fit a linear SVM on TF-IDF of word unigrams and bigrams, with C selected on validation."""
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.svm import LinearSVC

    column_vectorizers = [
        (TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), column)
        for column in get_text_columns(train)
    ]
    vectorizer = make_column_transformer(*column_vectorizers)
    train_features = vectorizer.fit_transform(train)
    validation_features = vectorizer.transform(validation)
    models = [
        LinearSVC(C=c, tol=0.1, random_state=0).fit(train_features, train["label"])
        for c in (0.3, 1, 3)
    ]
    best_model = max(
        models, key=lambda model: model.score(validation_features, validation["label"])
    )
    seconds = get_elapsed_seconds()
    accuracy = best_model.score(vectorizer.transform(test), test["label"])
    return {"accuracy": accuracy, "seconds": seconds}


def run_trainer(train, validation, test, args):
    """Fine-tune with transformers' Trainer, timed to the epoch of the best validation accuracy."""
    import torch
    import transformers

    from textlathe.runtime.allocator import disable_heap_trimming
    from textlathe.runtime.device import choose_device

    disable_heap_trimming()  # the allocator setting that textlathe uses
    device = choose_device()
    labels = sorted(set(train["label"]))
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.encoder)
    transformers.set_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        args.encoder,
        dtype=torch.float32,  # for the master weights, whatever the checkpoint stores
        id2label=dict(enumerate(labels)),
        attn_implementation="eager" if device.is_cpu else None,  # None is sdpa, if supported
    )

    def encode_table(table):
        text_fields = [table[column].tolist() for column in get_text_columns(table)]
        columns = tokenizer(*text_fields, truncation=True, max_length=MAX_TOKENS)
        columns["labels"] = [labels.index(label) for label in table["label"]]
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    evaluations = []

    def record_evaluation(output):
        accuracy = float((output.predictions.argmax(axis=1) == output.label_ids).mean())
        evaluations.append({"accuracy": accuracy, "seconds": get_elapsed_seconds()})
        return {"accuracy": accuracy}

    with tempfile.TemporaryDirectory() as output_directory:
        training_arguments = transformers.TrainingArguments(
            output_dir=output_directory,
            num_train_epochs=EPOCH_COUNT,
            learning_rate=args.rate,
            warmup_steps=0.06,
            weight_decay=0.01,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=64 if device.is_cpu else 256,
            logging_nan_inf_filter=False,  # The filter synchronizes the device at every step.
            train_sampling_strategy="group_by_length",
            optim="adamw_torch_fused",
            use_cpu=device.is_cpu,
            bf16=device.dtype == torch.bfloat16,
            fp16=device.dtype == torch.float16,
            eval_strategy="epoch",
            save_strategy="epoch",
            save_only_model=True,
            load_best_model_at_end=True,
            metric_for_best_model="accuracy",
            dataloader_pin_memory=not device.is_cpu,
            disable_tqdm=True,
            report_to="none",
        )
        trainer = transformers.Trainer(
            model,
            training_arguments,
            train_dataset=encode_table(train),
            eval_dataset=encode_table(validation),
            processing_class=tokenizer,
            compute_metrics=record_evaluation,
        )
        trainer.train()
        epochs = list(evaluations)  # A copy, because the test evaluation is appended too.
        test_accuracy = trainer.evaluate(encode_table(test))["eval_accuracy"]
    best_epoch = max(epochs, key=lambda epoch: epoch["accuracy"])
    return {
        "accuracy": test_accuracy,
        "seconds": best_epoch["seconds"],
        "rate": args.rate,
        "epochs": epochs,
    }


def run_setfit(train, validation, test, args):
    """Train SetFit as in its paper: one epoch on 20 positive and 20 negative pairs for each row."""
    import datasets
    import setfit
    import torch

    from textlathe.runtime.allocator import disable_heap_trimming
    from textlathe.runtime.device import choose_device

    disable_heap_trimming()
    device = choose_device()
    model = setfit.SetFitModel.from_pretrained(MINILM)
    if device.is_cpu:
        model.model_body[0].auto_model.set_attn_implementation("eager")
    with tempfile.TemporaryDirectory() as output_directory:
        training_arguments = setfit.TrainingArguments(
            output_directory,
            num_iterations=20,
            save_strategy="no",
            report_to="none",
            use_amp=not device.is_cpu,
        )
        dataset = datasets.Dataset.from_pandas(train[["text", "label"]])
        trainer = setfit.Trainer(model, training_arguments, train_dataset=dataset)
        texts = dataset["text"][:]
        labels = dataset["label"][:]
        use_cpu_autocast = device.is_cpu and device.dtype == torch.bfloat16
        with torch.autocast("cpu", enabled=use_cpu_autocast, cache_enabled=False):
            trainer.train_embeddings(texts, labels)
        trainer.train_classifier(texts, labels)
    seconds = get_elapsed_seconds()
    predictions = model.predict(test["text"].tolist())
    return {"accuracy": float((test["label"] == predictions).mean()), "seconds": seconds}


BASELINES = {"svm": run_svm, "trainer": run_trainer, "setfit": run_setfit}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", choices=BASELINES)
    parser.add_argument("train", help="a Parquet file")
    parser.add_argument("--test", required=True, help="a Parquet file")
    parser.add_argument("--validation", help="a Parquet file (default: 10%% of the training rows)")
    parser.add_argument("--encoder", default=MINILM, help="the Trainer's pretrained model")
    parser.add_argument("--rate", type=float, default=1e-4, help="the Trainer's learning rate")
    args = parser.parse_args()

    train = read_table(args.train)
    if args.validation:
        validation = read_table(args.validation)
    else:
        train, validation = split_validation_rows(train)
    with redirect_stdout(sys.stderr):
        results = BASELINES[args.baseline](train, validation, read_table(args.test), args)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
