"""Compare the embeddings of real encoders with those of their authors' libraries.

encoder-parity: the largest absolute difference from sentence-transformers or model2vec, and the
smallest cosine similarity, on each engine. Each encoder is downloaded if it is not cached.
"""

import numpy as np
import pandas
from harness import build_parser, print_measurements, run_cases
from model2vec import StaticModel
from sentence_transformers import SentenceTransformer

from textlathe.data.inputs import InputBatch
from textlathe.inference.embedder import open_embedder
from textlathe.inference.pretrained_encoder import open_encoder
from textlathe.inference.scorers.probe import l2_normalize
from textlathe.runtime.hardware import detect_hardware

ENCODERS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "intfloat/e5-small-v2",
    "minishlab/potion-base-8M",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
)
QUICK_ENCODER_COUNT = 3
ROW_COUNTS = {"banking77": 24, "sib200_de": 4, "sib200_ja": 4, "20newsgroups": 3}


def read_texts(data_directory):
    texts = [""]
    for name, row_count in ROW_COUNTS.items():
        frame = pandas.read_parquet(data_directory / name / "train.parquet")
        texts += frame["text"].sample(row_count, random_state=0).tolist()
    return texts


def compute_reference_embeddings(specification, texts):
    if specification.is_static:
        return StaticModel.from_pretrained(specification.directory).encode(texts)
    model = SentenceTransformer(specification.name, revision=specification.revision, device="cpu")
    return model.encode(texts, prompt=specification.prompt, batch_size=4)


def measure_parity(args, _directory):
    inputs = InputBatch(read_texts(args.data_directory))
    hardware = detect_hardware("cpu")
    records = []
    for name in ENCODERS[:QUICK_ENCODER_COUNT] if args.quick else ENCODERS:
        encoder = open_encoder(name)
        specification = encoder.specification
        expected = compute_reference_embeddings(specification, inputs.first)
        is_nonzero = expected.any(axis=1)  # A table maps an empty text to zero.
        for engine in ("float32",) if specification.is_static else ("float32", "torch"):
            embedder = open_embedder(encoder, hardware, inputs, engine=engine)
            vectors = embedder.network.run(embedder.tokenizer(inputs))
            if specification.modules.normalizes:
                vectors = l2_normalize(vectors)
            cosines = np.sum(l2_normalize(vectors) * l2_normalize(expected), axis=1)
            records.append(
                {
                    "system": f"{name.partition('/')[2]}: {engine}",
                    "revision": specification.revision,
                    "max_difference": float(abs(vectors - expected).max()),
                    "min_cosine": float(cosines[is_nonzero].min()),
                }
            )
    return records


if __name__ == "__main__":
    cases = {"encoder-parity": measure_parity}
    run_cases(cases, build_parser(cases, __doc__), print_measurements)
