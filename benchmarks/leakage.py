"""Measure whether held-out metrics and thresholds hold on new data, and the near-duplicate search.

    python benchmarks/leakage.py DATA_DIR [CASE ...] [--files TRAIN_FILE TEST_FILE]

Each leakage-* case but the last trains on a training file and scores a test file. It records the
held-out accuracy, the test accuracy, and their gap. At --min-accuracy 0.95 it records the coverage
and the accuracy that `evaluate` delivers on the test file, or that the model refused the target.

leakage-files       TRAIN_FILE with default flags, and again with only equal texts grouped.
leakage-sst2        SST-2, whose training rows are overlapping phrases of fewer sentences.
leakage-banking77, leakage-20newsgroups
                    Data with few near-duplicates, whose test accuracy grouping must not lower.
leakage-templates   Generated from the training rows of BANKING77, with the n-gram member. Each text
                    becomes a template with slots or a quoted message, and recurs a random number of
                    times. The test rows come from other texts. Each figure is the mean of 5 trials.
leakage-search      The time and memory to group a million texts of about 200 characters, spliced
                    from AG News. A tenth are edited copies, of which it records how many are found.

--quick trains only the n-gram member, and searches 100,000 texts.
"""

import json
import random
import string
import sys
import time
from functools import partial

import numpy as np
import pandas
from harness import (
    build_parser,
    measure_process,
    measure_training,
    print_measurements,
    run_cases,
)

from textlathe import TextClassifier
from textlathe.data.inputs import InputBatch
from textlathe.data.row_groups import group_rows

MIN_ACCURACY = 0.95
UNGROUPED_FLAGS = ["--set", "group_near_duplicates=false"]
TRIAL_COUNT = 5
TEMPLATE_COUNT = 300
TEMPLATE_LABEL_COUNT = 10
SEARCH_ROW_COUNT = 1_000_000
QUICK_SEARCH_ROW_COUNT = 100_000
SEARCH_WORKER_FLAG = "--search-worker"


def measure_run(args, train_path, test_path, model_directory, flags=()):
    arguments = ["train", train_path, "--test", test_path, *flags]
    if args.quick:
        arguments += ["--model", "ngram"]
    results, cost = measure_training(arguments, model_directory)
    held_out = results["evaluations"]["held_out"]
    test = results["evaluations"]["test"]
    record = {
        "held_out_accuracy": held_out["accuracy"],
        "held_out_interval": held_out["accuracy_interval"],
        "test_accuracy": test["accuracy"],
        "gap": held_out["accuracy"] - test["accuracy"],
        "near_duplicate_fraction": results["split"]["near_duplicate_rows"]
        / results["data"]["rows"],
        "kept_members": [member["name"] for member in results["members"] if member["kept"]],
        **cost,
    }
    (coverage,) = (entry for entry in test["abstention"] if entry["asked"] == MIN_ACCURACY)
    if coverage["threshold"] is None:
        return record | {"refused": 1.0}
    return record | {"answered": coverage["answered"], "accuracy_answered": coverage["accuracy"]}


def measure_files(args, directory):
    if args.files is None:
        raise SystemExit("The case leakage-files needs --files TRAIN_FILE TEST_FILE.")
    return [
        {"system": name, **measure_run(args, *args.files, directory / name, flags)}
        for name, flags in (("default", []), ("ungrouped", UNGROUPED_FLAGS))
    ]


def measure_dataset(dataset_name, args, directory):
    train_path = args.data_directory / dataset_name / "train.parquet"
    test_path = train_path.with_name("test.parquet")
    return [{"system": "default", **measure_run(args, train_path, test_path, directory / "model")}]


def draw_name(rng):
    return "".join(rng.choices(string.ascii_lowercase, k=7)).title()


def fill_template(text, copy_count, rng):
    """Return copies of text with a name, an id and an amount at the same positions."""
    words = text.split()
    positions = sorted(rng.choices(range(len(words) + 1), k=3), reverse=True)
    copies = []
    for _ in range(copy_count):
        values = [draw_name(rng), f"#{rng.getrandbits(32):x}", f"${rng.random() * 5000:,.2f}"]
        copy = list(words)
        for position, value in zip(positions, values, strict=True):
            copy.insert(position, value)
        copies.append(" ".join(copy))
    return copies


def quote_message(text, copy_count, rng):
    """Return replies that quote text, each with one of three long disclaimers."""
    disclaimers = [
        " ".join(draw_name(random.Random(40 * k + i)) for i in range(40)) for k in range(3)
    ]
    return [
        f"{' '.join(draw_name(rng) for _ in range(6))}\n> {text}\n--\n{rng.choice(disclaimers)}"
        for _ in range(copy_count)
    ]


def generate_rows(table, copy_text, draw_copy_count, rng):
    rows = [
        (copy, label)
        for text, label in zip(table["text"], table["label"], strict=True)
        for copy in copy_text(text, draw_copy_count(), rng)
    ]
    return tuple(map(list, zip(*rows, strict=True)))


def run_template_trial(table, copy_text, is_grouped, seed):
    rng = random.Random(seed)
    labels = rng.sample(sorted(set(table["label"])), TEMPLATE_LABEL_COUNT)
    table = table[table["label"].isin(labels)].sample(frac=1, random_state=seed)
    train = generate_rows(
        table[:TEMPLATE_COUNT], copy_text, lambda: min(int(2 * rng.paretovariate(1)), 200), rng
    )
    test = generate_rows(table[TEMPLATE_COUNT:], copy_text, lambda: 1, rng)
    settings = {"group_near_duplicates": is_grouped}
    classifier = TextClassifier(model="ngram", settings=settings, verbose=False).fit(*train)
    return {
        "held_out_accuracy": classifier.results_["evaluations"]["held_out"]["accuracy"],
        "test_accuracy": classifier.score(*test),
    }


def measure_templates(args, directory):
    table = pandas.read_parquet(args.data_directory / "banking77" / "train.parquet")
    seeds = range(1 if args.quick else TRIAL_COUNT)
    records = []
    for name, copy_text in (("templates", fill_template), ("quotations", quote_message)):
        for system, is_grouped in (("default", True), ("ungrouped", False)):
            trials = [run_template_trial(table, copy_text, is_grouped, seed) for seed in seeds]
            means = pandas.DataFrame(trials).mean().to_dict()
            records.append({"system": f"{name}: {system}", **means})
    return records


def run_search_worker(path, row_count):
    """Print the measurements of one search, in a process of its own for the peak memory."""
    table = pandas.read_parquet(path)
    source_words = [text.split() for text in table["text"]]
    source_labels, _ = pandas.factorize(table["label"])
    rng = random.Random(0)
    copy_count = row_count // 10
    texts = []
    labels = []
    for _ in range(row_count - copy_count):
        source_indices = rng.choices(range(len(table)), k=4)
        spans = (source_words[index][rng.randrange(12) :][:8] for index in source_indices)
        texts.append(" ".join(word for span in spans for word in span))
        labels.append(source_labels[source_indices[0]])
    texts += [f"Re: {text} Ref {rng.getrandbits(20)}" for text in texts[:copy_count]]
    labels += labels[:copy_count]

    start_time = time.perf_counter()
    group_ids = group_rows(InputBatch(texts), np.array(labels)).group_ids
    seconds = time.perf_counter() - start_time
    measurements = {
        "seconds": seconds,
        "copies_found": (group_ids[:copy_count] == group_ids[-copy_count:]).mean(),
        "groups_per_original": len(np.unique(group_ids)) / (row_count - copy_count),
    }
    print(json.dumps(measurements))


def measure_search(args, directory):
    row_count = QUICK_SEARCH_ROW_COUNT if args.quick else SEARCH_ROW_COUNT
    path = args.data_directory / "ag_news" / "train.parquet"
    measurements, gigabytes = measure_process([__file__, SEARCH_WORKER_FLAG, path, row_count])
    return [{"system": f"{row_count:,} rows", **measurements, "gigabytes": gigabytes}]


CASES = {
    "leakage-files": measure_files,
    **{
        f"leakage-{name}": partial(measure_dataset, name)
        for name in ("sst2", "banking77", "20newsgroups")
    },
    "leakage-templates": measure_templates,
    "leakage-search": measure_search,
}

if __name__ == "__main__":
    if sys.argv[1:2] == [SEARCH_WORKER_FLAG]:
        run_search_worker(sys.argv[2], int(sys.argv[3]))
    else:
        parser = build_parser(CASES, __doc__)
        parser.add_argument(
            "--files",
            nargs=2,
            metavar=("TRAIN_FILE", "TEST_FILE"),
            help="the data of leakage-files",
        )
        run_cases(CASES, parser, print_measurements)
