"""A fine-tuned transformers classifier on its fastest CPU engines.

A predictor is a function from a list of texts to probabilities of shape [texts, classes]. Engines
are imported on first use, because feature_matrix.py times cold starts.
"""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tokenizers

from textlathe.data.batching import batch_by_token_budget, restore_row_order

MAX_TOKENS = 256
MAX_CHARACTERS = 12 * MAX_TOKENS  # Tokenizing text beyond the token limit would waste time.
INPUT_NAMES = ("input_ids", "attention_mask", "token_type_ids")
INT8_FILE = "int8.onnx"  # in the model directory


def export_int8(model_directory, output_path):
    """Export with torch's ONNX exporter, then apply ONNX Runtime's dynamic quantization."""
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic

    example_inputs = {name: torch.ones(2, 9, dtype=torch.long) for name in INPUT_NAMES}
    dynamic_axes = dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)
    with warnings.catch_warnings(action="ignore"):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            model_directory, dtype=torch.float32
        )
        onnx_model = torch.onnx.export(
            model.eval(),
            kwargs=example_inputs,
            input_names=INPUT_NAMES,
            dynamic_shapes=dict.fromkeys(INPUT_NAMES, dynamic_axes),
            # Its Attention operator is faster than the result of ONNX Runtime's BERT optimizer.
            opset_version=23,
            verbose=False,
        ).model_proto
    # The quantizer transposes weights, and then fails on their recorded shapes.
    onnx_model.graph.ClearField("value_info")
    capabilities = torch.cpu.get_capabilities()
    has_vnni = any(is_supported for name, is_supported in capabilities.items() if "vnni" in name)
    quantize_dynamic(
        onnx_model,
        output_path,
        op_types_to_quantize=["MatMul", "Gather"],
        per_channel=True,
        reduce_range=not has_vnni,  # Without VNNI, sums of 8-bit products overflow.
    )


def build_batched_function(tokenizer, forward, batch_tokens, map_batches=map):
    """Return a function that applies forward to texts in length-sorted batches.

    forward takes the arrays of INPUT_NAMES, each [rows, tokens], with at most batch_tokens
    elements. The outputs are returned in the order of the texts.
    """
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKENS)

    def compute_outputs(texts):
        encodings = tokenizer.encode_batch_fast([text[:MAX_CHARACTERS] for text in texts])
        token_ids = [encoding.ids for encoding in encodings]
        lengths = np.array(list(map(len, token_ids)))

        def run_batch(row_indices):
            max_length = lengths[row_indices[0]]  # A batch starts with its longest row.
            mask = np.arange(max_length) < lengths[row_indices, None]
            input_ids = np.zeros(mask.shape, np.int64)
            input_ids[mask] = [token for index in row_indices for token in token_ids[index]]
            return forward(input_ids, mask.astype(np.int64), np.zeros_like(input_ids))

        batches = batch_by_token_budget(lengths, batch_tokens)
        return restore_row_order(list(map_batches(run_batch, batches)), batches)

    return compute_outputs


def _build_predictor(model_directory, forward, batch_tokens, map_batches=map):
    tokenizer = tokenizers.Tokenizer.from_file(str(Path(model_directory, "tokenizer.json")))
    compute_logits = build_batched_function(tokenizer, forward, batch_tokens, map_batches)

    def predict_probabilities(texts):
        exponentials = np.exp(compute_logits(texts))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    return predict_probabilities


def build_int8_predictor(model_directory, batch_tokens=512, batch_per_core=False):
    """Return a predictor on ONNX Runtime.

    With batch_per_core, each core runs its own batch. Otherwise all cores share each operator.
    """
    import onnxruntime

    core_count = os.process_cpu_count()
    session_options = onnxruntime.SessionOptions()
    session_options.intra_op_num_threads = 1 if batch_per_core else core_count
    session = onnxruntime.InferenceSession(
        Path(model_directory, INT8_FILE),
        session_options,
        disabled_optimizers=["SkipLayerNormFusion"],  # The fused operator is slower.
    )

    def compute_logits(*arrays):
        return session.run(None, dict(zip(INPUT_NAMES, arrays, strict=True)))[0]

    map_batches = ThreadPoolExecutor(core_count).map if batch_per_core else map
    return _build_predictor(model_directory, compute_logits, batch_tokens, map_batches)


def get_fastest_dtype():
    """Return bfloat16 if the CPU supports it. Emulated, it is tens of times slower than float32."""
    from textlathe.runtime.device import choose_device

    return choose_device("cpu").dtype


def build_torch_predictor(model_directory, batch_tokens=2048):
    """Return a predictor on torch, with textlathe's allocator setting."""
    import torch
    import transformers

    from textlathe.runtime.allocator import disable_heap_trimming

    disable_heap_trimming()
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        model_directory, dtype=get_fastest_dtype()
    ).eval()

    @torch.inference_mode()
    def compute_logits(*arrays):
        return model(*map(torch.as_tensor, arrays)).logits.float().numpy()

    return _build_predictor(model_directory, compute_logits, batch_tokens)


def build_bert_pipeline():
    """Return a function that runs a BERT-base pipeline on length-sorted batches.

    The head is untrained, so the function is only for timing and returns no predictions.
    """
    import transformers

    pipeline = transformers.pipeline(
        "text-classification",
        "google-bert/bert-base-uncased",
        dtype=get_fastest_dtype(),
        device="cpu",
    )

    def run_pipeline(texts):
        mean_character_count = np.mean(list(map(len, texts)))
        batch_size = 32 if mean_character_count < 200 else 4
        sorted_texts = sorted(texts, key=len)
        pipeline(sorted_texts, batch_size=batch_size, truncation=True, max_length=MAX_TOKENS)

    return run_pipeline
