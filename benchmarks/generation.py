"""Compare generation throughput with transformers on the same weights, and print it as JSON.

language_models.py runs this script. The two systems are interleaved, and transformers uses its
fastest combination of dtype and cache.
"""

import argparse
import json
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import torch
import transformers
from harness import measure_seconds

from textlathe.export.transformers.exporter import export_to_transformers
from textlathe.generation.model import TrainedLanguageModel
from textlathe.nn.decoders.serialization import load_pretrained_decoder
from textlathe.runtime.allocator import disable_heap_trimming
from textlathe.runtime.device import choose_device

DISTILGPT2 = "distilbert/distilgpt2"
NEW_TOKEN_COUNT = 64
SAMPLING_OPTIONS = {"temperature": 0.8, "top_k": 40}
PROMPT_COUNT = 16
MIN_PROMPT_WORDS = 8
MIN_LINE_WORDS = 31  # Shorter lines are not used for prompts.
SUPPRESSED_TOKEN_BIAS = -1e4


def build_textlathe_generator(model_name, device):
    """Return a function that generates exactly NEW_TOKEN_COUNT tokens for each of its prompts."""
    network, packing = load_pretrained_decoder(model_name)
    device.move_and_cast(network)
    # Neither system may stop early, so the output bias suppresses the end-of-sequence token.
    eos_id = torch.tensor(packing.tokenizer.get_special_id("eos"))
    bias = torch.zeros_like(network.words[:, 0]) if network.word_bias is None else network.word_bias
    network.word_bias = torch.nn.Parameter(bias.data.index_fill(0, eos_id, SUPPRESSED_TOKEN_BIAS))
    model = TrainedLanguageModel(network, packing)
    return partial(model.generate, max_tokens=NEW_TOKEN_COUNT, **SAMPLING_OPTIONS)


def build_transformers_generator(model_name, device, dtype, cache_implementation):
    """Return a function that generates exactly NEW_TOKEN_COUNT tokens for each of its prompts."""
    model = transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=dtype)
    model.to(device.torch_device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token

    @torch.inference_mode()
    def generate_texts(prompts):
        inputs = tokenizer(prompts, return_tensors="pt", padding=True).to(device.torch_device)
        token_ids = model.generate(
            **inputs,
            max_new_tokens=NEW_TOKEN_COUNT,
            cache_implementation=cache_implementation,
            do_sample=True,
            eos_token_id=None,
            suppress_tokens=None,
            **SAMPLING_OPTIONS,
        )
        return tokenizer.batch_decode(token_ids, skip_special_tokens=True)

    return generate_texts


def compare_throughput(title, model_name, baseline_model_name, prompts, round_count):
    """Yield one record for a single prompt and one for all prompts as a batch."""
    device = choose_device()
    generate = build_textlathe_generator(model_name, device)
    baselines = {
        f"{dtype}, {cache}": build_transformers_generator(baseline_model_name, device, dtype, cache)
        for dtype, cache in product({torch.float32, device.dtype}, ("dynamic", "static"))
    }
    for batch in (prompts[:1], prompts):
        generate(batch)  # warmup
        trial_seconds = {
            name: min(measure_seconds(baseline, batch) for _ in range(2))
            for name, baseline in baselines.items()
        }
        fastest_name = min(trial_seconds, key=trial_seconds.get)
        seconds = []
        baseline_seconds = []
        speedups = []
        for _ in range(round_count):
            seconds.append(measure_seconds(generate, batch))
            baseline_seconds.append(measure_seconds(baselines[fastest_name], batch))
            speedups.append(baseline_seconds[-1] / seconds[-1])
        token_count = len(batch) * NEW_TOKEN_COUNT
        yield {
            "system": f"{title}, {len(batch)} at a time",
            "textlathe": token_count / median(seconds),
            "transformers": token_count / median(baseline_seconds),
            "ratio": median(speedups),
            "transformers_as": fastest_name,
            "device": str(device),
        }


def read_prompts(path):
    """Return prefixes of the first long lines of a text file, each one word longer."""
    lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
    long_lines = [words for words in lines if len(words) >= MIN_LINE_WORDS][:PROMPT_COUNT]
    return [" ".join(words[: MIN_PROMPT_WORDS + index]) for index, words in enumerate(long_lines)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_directory", help="a textlathe language model")
    parser.add_argument("export_directory", help="receives that model in the transformers format")
    parser.add_argument("corpus_path", type=Path, help="a text file that supplies the prompts")
    parser.add_argument("round_count", type=int, help="the number of interleaved rounds")
    args = parser.parse_args()

    disable_heap_trimming()
    transformers.logging.set_verbosity_error()
    prompts = read_prompts(args.corpus_path)
    export_to_transformers(Path(args.model_directory), Path(args.export_directory))
    compare = partial(compare_throughput, prompts=prompts, round_count=args.round_count)
    records = list(compare("default model", args.model_directory, args.export_directory))
    records += compare("distilgpt2", DISTILGPT2, DISTILGPT2)
    print(json.dumps(records))


if __name__ == "__main__":
    main()
