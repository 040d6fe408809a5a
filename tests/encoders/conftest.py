"""Tiny random models, saved by sentence-transformers and by model2vec themselves."""

import model2vec
import numpy as np
import pytest
import tokenizers
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules


@pytest.fixture(scope="session")
def backbone_directories(tmp_path_factory, create_encoder, create_decoder):
    directory = tmp_path_factory.mktemp("backbones")
    return {
        "qwen3": create_decoder(directory / "qwen3", "qwen3"),
        **{
            name: create_encoder(directory / name, name)
            for name in ("bert", "roberta", "distilbert", "mpnet")
        },
    }


@pytest.fixture
def create_sentence_transformer(backbone_directories, tmp_path):
    """Return a function that saves a model and returns its directory."""

    def create_sentence_transformer(
        architecture="bert",
        pooling_mode="mean",
        *,
        name="tiny",
        prompt=None,
        include_prompt=True,
        dense_activations=(),
        normalize=False,
        max_length=32,
        lowercase=False,
        safe_serialization=True,
    ):
        torch.manual_seed(0)
        transformer = modules.Transformer(
            backbone_directories[architecture], max_seq_length=max_length, do_lower_case=lowercase
        )
        transformer.tokenizer.pad_token = transformer.tokenizer.convert_ids_to_tokens(1)
        transformer.tokenizer.sep_token = transformer.tokenizer.convert_ids_to_tokens(2)
        steps = [transformer, modules.Pooling(32, pooling_mode, include_prompt)]
        for index, activation in enumerate(dense_activations):
            input_size = steps[-1].get_embedding_dimension()
            steps.append(modules.Dense(input_size, 24, index == 0, activation))
        if normalize:
            steps.append(modules.Normalize())
        options = {"prompts": {"query": prompt}, "default_prompt_name": "query"} if prompt else {}
        SentenceTransformer(modules=steps, device="cpu", **options).save(
            str(tmp_path / name), create_model_card=False, safe_serialization=safe_serialization
        )
        return tmp_path / name

    return create_sentence_transformer


@pytest.fixture
def create_static_table(encoder_directory, tmp_path):
    """Return a function that saves a table in one of three layouts and returns its directory."""

    def create_static_table(layout="model2vec"):
        tokenizer = tokenizers.Tokenizer.from_file(f"{encoder_directory}/tokenizer.json")
        rng = np.random.default_rng(0)
        token_count = tokenizer.get_vocab_size()
        vectors = rng.normal(size=(token_count, 16)).astype(np.float32)
        directory = tmp_path / "table"
        if layout == "sentence-transformers":
            model = SentenceTransformer(modules=[modules.StaticEmbedding(tokenizer, vectors)])
            model.save(str(directory), create_model_card=False)
        elif layout == "quantized":
            model2vec.StaticModel(
                (vectors[:12] * 20).astype(np.int8),
                tokenizer,
                weights=rng.random(token_count, np.float32),
                token_mapping=rng.integers(12, size=token_count),
            ).save_pretrained(directory)
        else:
            model2vec.StaticModel(vectors, tokenizer, normalize=True).save_pretrained(directory)
        return directory

    return create_static_table
