"""The `textlathe lm evaluate` command."""

import json

from textlathe.cli import flags
from textlathe.cli.printing import print_perplexity_summary


def run_lm_evaluate(
    model_directory: flags.ModelDirectory,
    sources: flags.CorpusSources,
    text_columns: flags.TextColumns = None,
    sheet: flags.Sheet = None,
    device: flags.Device = None,
    as_json: flags.AsJson = False,
) -> None:
    """Measure a model's perplexity on a corpus."""
    from textlathe.data.corpus.reading import read_corpus
    from textlathe.inference.loading import load_language_model
    from textlathe.runtime.allocator import disable_heap_trimming
    from textlathe.runtime.console import ProgressLogger

    logger = ProgressLogger()
    corpus = read_corpus(
        sources, logger.log_info, text_columns=text_columns or (), sheet=sheet, split="test"
    )
    disable_heap_trimming()
    model = load_language_model(model_directory, device)
    model.packing.tokenizer.warn_if_lossy(logger.log_info)
    with logger.open_progress_bar("scoring", "tokens") as progress:
        metrics = model.evaluate_corpus(corpus, progress)
    if as_json:
        print(json.dumps(metrics))
    else:
        print_perplexity_summary(corpus.name, metrics)
