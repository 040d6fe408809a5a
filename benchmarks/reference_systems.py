"""Train the recipes of the reference systems at full size, which needs a GPU.

    python benchmarks/reference_systems.py DATA_DIR [CASE ...]

The GPT-1 pipeline is the case gpt1-chain of language_models.py.
"""

from concurrent.futures import ThreadPoolExecutor

from harness import build_parser, build_set_flags, measure_training, print_measurements, run_cases

WINDOW_MODEL_KINDS = ("mean", "positional", "attention", "mlp", "deep", "residual", "gated")


def run_bert_bilstm_stack(args, directory):
    """Return a record for each member of the stack, and one for the stack."""
    dataset_directory = args.data_directory / "20newsgroups"
    arguments = ["train", dataset_directory / "train.parquet"]
    arguments += ["--test", dataset_directory / "test.parquet"]
    if args.quick:
        arguments += build_set_flags(["encoder.training.steps=20", "bilstm.training.steps=20"])
    arguments += ["--recipe", "bert-bilstm-stack"]
    results, cost = measure_training(arguments, directory / "model")

    member_records = [
        {
            "system": member["name"],
            **member["scores"]["test"],
            "seconds": member["seconds"],
            "held_out_accuracy": member["scores"]["held_out"]["accuracy"],
        }
        for member in results["members"]
    ]
    evaluations = results["evaluations"]
    stack_record = {
        "system": "stack",
        "accuracy": evaluations["test"]["accuracy"],
        "macro_f1": evaluations["test"]["macro_f1"],
        "held_out_accuracy": evaluations["held_out"]["accuracy"],
        **cost,
    }
    return [*member_records, stack_record]


def run_window_recipes(args, directory):
    """Train all window models concurrently, because one alone leaves most of a GPU idle."""
    corpus_path = args.data_directory / "linuxdoc" / "train.parquet"
    arguments = ["lm", "train", corpus_path, "--text", "text"]
    if args.quick:
        arguments += build_set_flags(["training.steps=20"])

    def train_recipe(kind):
        recipe = f"window-{kind}"
        results, _ = measure_training([*arguments, "--recipe", recipe], directory / kind)
        return {
            "system": recipe,
            **results["evaluations"]["held_out"],
            "parameters": sum(results["model"]["parameters"].values()),
            "training_tokens": results["data"]["tokens"],
            "best_step": results["curve"]["best_step"],
            "curve": [point["perplexity"] for point in results["curve"]["held_out"]],
        }

    with ThreadPoolExecutor(len(WINDOW_MODEL_KINDS)) as executor:
        return list(executor.map(train_recipe, WINDOW_MODEL_KINDS))


CASES = {"bert-bilstm-stack": run_bert_bilstm_stack, "window-recipes": run_window_recipes}

if __name__ == "__main__":
    run_cases(CASES, build_parser(CASES, __doc__), print_measurements)
