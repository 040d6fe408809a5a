"""Train SetFit or AutoGluon on MiniLM, and print its test accuracy and training time as JSON.

Each peer pins other versions of torch and transformers, so classification.py runs this script with
the interpreter of the peer's own environment. It must stay compatible with Python 3.11.

A peer trains once with each of its candidate settings, and the validation rows select one. Its time
is that of its imports and of the selected run alone, so the search costs it nothing. Downloads are
disabled, so the encoder must be in the Hugging Face cache.
"""

from classification_baselines import (  # isort: skip (first, because this starts the timer)
    EPOCH_COUNT,
    MAX_TOKENS,
    MINILM,
    get_elapsed_seconds,
    get_text_columns,
    read_table,
)

import argparse
import json
import math
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

BATCH_SIZE = 32  # as for the Trainer


class SetFitPeer:
    """Contrastive fine-tuning, followed by logistic regression.

    By default SetFit trains on every pair of rows, which is 8 million pairs for 4,000 rows. Each
    candidate instead encodes every text EPOCH_COUNT times, at five times the default learning rate.
    """

    candidates = (
        {"loss": "CosineSimilarityLoss", "rate": 1e-4},
        {"loss": "SupConLoss", "rate": 1e-4},
    )

    def __init__(self):
        import setfit

        self._setfit = setfit

    def train_model(self, train, validation, output_directory, loss, rate):
        import datasets
        from setfit.losses import SupConLoss

        if loss == "SupConLoss":
            loss_options = {"loss": SupConLoss, "batch_size": BATCH_SIZE, "num_epochs": EPOCH_COUNT}
        else:  # A batch has two texts in each row.
            step_count = math.ceil(EPOCH_COUNT * len(train) / BATCH_SIZE)
            loss_options = {"batch_size": BATCH_SIZE // 2, "max_steps": step_count}
        arguments = self._setfit.TrainingArguments(
            output_directory,
            body_learning_rate=rate,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
            **loss_options,
        )
        model = self._setfit.SetFitModel.from_pretrained(MINILM, device="cpu")
        model.model_body[0].auto_model.set_attn_implementation("eager")  # faster on a CPU
        self._label_names = sorted(set(train["label"]))
        label_indices = [self._label_names.index(label) for label in train["label"]]
        dataset = datasets.Dataset.from_dict({"text": join_texts(train), "label": label_indices})
        trainer = self._setfit.Trainer(model, arguments, train_dataset=dataset)
        # SetFit 1.2 sets the batch size after transformers 5.27 has copied its own default of 8.
        trainer.st_trainer._train_batch_size = arguments.embedding_batch_size
        trainer.train()
        return model

    def predict_labels(self, model, table):
        label_indices = model.predict(join_texts(table), use_labels=False)
        return [self._label_names[int(index)] for index in label_indices]


class AutoGluonPeer:
    """MultiModalPredictor, which fine-tunes the encoder and averages its best checkpoints.

    The rates are its default and that of its preset for small encoders. Its default batches of 8
    rows, accumulated to 128 for up to 20 epochs, suit a GPU and a larger data set.
    """

    candidates = ({"rate": 1e-4}, {"rate": 4e-4})

    def __init__(self):
        from autogluon.multimodal import MultiModalPredictor

        self._predictor_class = MultiModalPredictor

    def train_model(self, train, validation, output_directory, rate):
        predictor = self._predictor_class(
            label="label",
            problem_type="binary" if train["label"].nunique() == 2 else "multiclass",
            eval_metric="accuracy",
            path=str(Path(output_directory, "model")),
            verbosity=1,
            enable_progress_bar=False,
        )
        return predictor.fit(
            train,
            tuning_data=validation,
            column_types=dict.fromkeys(get_text_columns(train), "text"),
            hyperparameters={
                "model.names": ["hf_text"],
                "model.hf_text.checkpoint_name": MINILM,
                "model.hf_text.pooling_mode": "mean",  # as the encoder was pretrained
                "model.hf_text.max_text_len": MAX_TOKENS,
                "model.hf_text.text_trivial_aug_maxscale": 0,  # otherwise it downloads word lists
                "optim.lr": rate,
                "optim.max_epochs": EPOCH_COUNT,
                "optim.val_check_interval": 1.0,
                "env.batch_size": BATCH_SIZE,
                "env.per_gpu_batch_size": BATCH_SIZE,
                "env.num_gpus": 0,
                "env.num_workers": 0,  # Worker processes would compete with torch's threads.
                "env.num_workers_inference": 0,
            },
        )

    def predict_labels(self, model, table):
        return model.predict(table.drop(columns="label")).tolist()


PEERS = {"setfit": SetFitPeer, "autogluon": AutoGluonPeer}


def join_texts(table):
    """Return one text for each row. The tokenizer reads [SEP] as its separator token."""
    return [" [SEP] ".join(row) for row in table[get_text_columns(table)].itertuples(index=False)]


def compute_accuracy(peer, model, table):
    return float((table["label"] == peer.predict_labels(model, table)).mean())


def run_peer(peer, train, validation, test):
    startup_seconds = get_elapsed_seconds()
    runs = []
    models = []
    with tempfile.TemporaryDirectory() as parent_directory:
        for settings in peer.candidates:
            start_seconds = get_elapsed_seconds()
            output_directory = tempfile.mkdtemp(dir=parent_directory)
            model = peer.train_model(train, validation, output_directory, **settings)
            seconds = startup_seconds + get_elapsed_seconds() - start_seconds
            accuracy = compute_accuracy(peer, model, validation)
            runs.append({**settings, "validation_accuracy": accuracy, "seconds": seconds})
            models.append(model)
        best_index = max(range(len(runs)), key=lambda index: runs[index]["validation_accuracy"])
        test_accuracy = compute_accuracy(peer, models[best_index], test)
    return {"accuracy": test_accuracy, "seconds": runs[best_index]["seconds"], "candidates": runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("train", help="a Parquet file")
    parser.add_argument("--validation", required=True, help="a Parquet file")
    parser.add_argument("--test", required=True, help="a Parquet file")
    args = parser.parse_args()

    # The peer gets textlathe's allocator setting, from two modules that have no dependencies.
    sys.path.append(str(Path(__file__).parents[1] / "src"))
    from textlathe.runtime.allocator import disable_heap_trimming
    from textlathe.runtime.telemetry import disable_telemetry

    disable_heap_trimming()
    disable_telemetry()
    os.environ["HF_HUB_OFFLINE"] = "1"
    tables = [read_table(path) for path in (args.train, args.validation, args.test)]
    with redirect_stdout(sys.stderr):
        results = run_peer(PEERS[args.peer](), *tables)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
