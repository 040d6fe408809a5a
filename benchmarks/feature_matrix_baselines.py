"""The baselines of feature_matrix.py: each feature as a careful user of common libraries writes it.

    python benchmarks/feature_matrix_baselines.py COMMAND ARGUMENT...

Commands are timed from a cold start, so each function imports only what it needs.
"""

import json
import sys
from pathlib import Path

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SAMPLING_OPTIONS = {"do_sample": True, "temperature": 0.8, "top_k": 40}


def read_table(path):
    import pandas

    return pandas.read_csv(path, keep_default_na=False)


def fit_ngram_model(texts, labels):
    """Fit an SVM on the features of the `ngram` member, and calibrate it over five folds."""
    import numpy as np
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    tfidf_options = {"sublinear_tf": True, "min_df": 2, "dtype": np.float32}
    vectorizer = make_union(
        TfidfVectorizer(analyzer="word", ngram_range=(1, 2), **tfidf_options),
        TfidfVectorizer(analyzer="char", ngram_range=(2, 5), **tfidf_options),
    )
    svm = CalibratedClassifierCV(LinearSVC(C=0.3, tol=0.1, dual=True), cv=5, ensemble=False)
    return make_pipeline(vectorizer, svm).fit(texts, labels)


def fit_probe_model(texts, labels):
    """Fit a cross-validated logistic regression on normalized MiniLM embeddings."""
    import torch
    import transformers
    from inference_baselines import build_batched_function, get_fastest_dtype
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.preprocessing import normalize

    model = transformers.AutoModel.from_pretrained(MINILM, dtype=get_fastest_dtype())

    @torch.inference_mode()
    def embed_batch(input_ids, attention_mask, token_type_ids):
        mask = torch.as_tensor(attention_mask)
        hidden_states = model(torch.as_tensor(input_ids), mask).last_hidden_state.float()
        return (hidden_states * mask[..., None]).sum(dim=1).numpy()  # Normalized, it is the mean.

    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM).backend_tokenizer
    embed_texts = build_batched_function(tokenizer, embed_batch, batch_tokens=2048)
    embeddings = normalize(embed_texts(list(texts)))
    alphas = [1 / 2, 1 / 6, 1 / 20, 1 / 60]
    head = LogisticRegressionCV(alphas=alphas, cv=5, scoring="neg_log_loss", tol=2e-4)
    return head.fit(embeddings, labels)


FIT_FUNCTIONS = {"ngram": fit_ngram_model, "probe": fit_probe_model}


def load_predictor(engine, model_path):
    """Return a function from texts to probabilities. engine is "ngram", "int8" or "in_torch"."""
    import inference_baselines

    match engine:
        case "ngram":
            import joblib

            return joblib.load(model_path).predict_proba
        case "int8":
            return inference_baselines.build_int8_predictor(model_path, batch_per_core=True)
        case "in_torch":
            return inference_baselines.build_torch_predictor(model_path)
    raise ValueError(f"engine must be 'ngram', 'int8' or 'in_torch', not {engine!r}.")


def explain_texts(predict, texts):
    """Remove each word in turn and predict, which takes far fewer calls than LIME or SHAP."""
    for text in texts:
        words = text.split()
        removed_words = ["", *set(words)]  # The empty string yields the complete text.
        predict([" ".join(word for word in words if word != removed) for removed in removed_words])


def load_language_model(model_directory):
    """Return a transformers model and its tokenizer."""
    import transformers
    from inference_baselines import get_fastest_dtype

    model = transformers.AutoModelForCausalLM.from_pretrained(
        model_directory, dtype=get_fastest_dtype()
    )
    return model, transformers.AutoTokenizer.from_pretrained(model_directory)


def generate_text(model, tokenizer, prompt, max_tokens):
    inputs = tokenizer(prompt, return_tensors="pt")
    token_ids = model.generate(**inputs, max_new_tokens=max_tokens, **SAMPLING_OPTIONS)
    return tokenizer.decode(token_ids[0])


def compute_total_loss(model, tokenizer, text):
    """Return the cross-entropy of text, summed over chunks of the model's context length."""
    import torch

    token_ids = torch.tensor(tokenizer(text, verbose=False).input_ids)
    with torch.inference_mode():
        chunks = (chunk[None] for chunk in token_ids.split(model.config.max_position_embeddings))
        return sum(model(chunk, labels=chunk).loss.item() * chunk.numel() for chunk in chunks)


def run_inspect(data_path):
    """Print the label counts and the number of texts with conflicting labels."""
    table = read_table(data_path)
    normalized_texts = table["text"].str.casefold().str.split().str.join(" ")
    conflict_count = (table["label"].groupby(normalized_texts).nunique() > 1).sum()
    print(table["label"].value_counts(), conflict_count)


def run_train(kind, data_path, output_path):
    import joblib

    table = read_table(data_path)
    joblib.dump(FIT_FUNCTIONS[kind](table["text"], table["label"]), output_path)


def run_predict(engine, model_path, data_path, output_path):
    table = read_table(data_path)
    probabilities = load_predictor(engine, model_path)(table["text"].tolist())
    table = table.assign(
        prediction=probabilities.argmax(axis=1), confidence=probabilities.max(axis=1)
    )
    table.to_csv(output_path, index=False)


def run_evaluate(engine, model_path, data_path):
    from sklearn.metrics import classification_report

    table = read_table(data_path)
    probabilities = load_predictor(engine, model_path)(table["text"].tolist())
    targets = table["label"].astype("category").cat.codes
    print(classification_report(targets, probabilities.argmax(axis=1), zero_division=0))


def run_export(model_directory, output_path):
    from inference_baselines import export_int8

    export_int8(model_directory, output_path)


def run_generate(model_directory, prompt, max_tokens):
    model, tokenizer = load_language_model(model_directory)
    print(generate_text(model, tokenizer, prompt, int(max_tokens)))


def run_perplexity(model_directory, corpus_path):
    model, tokenizer = load_language_model(model_directory)
    print(compute_total_loss(model, tokenizer, Path(corpus_path).read_text(encoding="utf-8")))


def run_serve(engine, model_directory, _port_flag, port):
    """Serve with FastAPI on uvicorn, which runs each request on a thread of its pool.

    engine is "language" for a language model, and otherwise an engine of load_predictor.
    """
    import fastapi
    import uvicorn

    app = fastapi.FastAPI()
    if engine == "language":
        model, tokenizer = load_language_model(model_directory)

        @app.post("/generate")
        def handle_generate(body: dict):
            return {"text": generate_text(model, tokenizer, body["prompt"], body["max_tokens"])}

    else:
        predict = load_predictor(engine, model_directory)

        @app.post("/predict")
        def handle_predict(body: dict):
            probabilities = predict(body["texts"])
            predictions = probabilities.argmax(axis=1).tolist()
            confidences = probabilities.max(axis=1).tolist()
            results = [
                {"prediction": prediction, "confidence": confidence}
                for prediction, confidence in zip(predictions, confidences, strict=True)
            ]
            return fastapi.Response(json.dumps(results))

    uvicorn.run(app, port=int(port), log_level="error")


COMMANDS = {
    "inspect": run_inspect,
    "train": run_train,
    "predict": run_predict,
    "evaluate": run_evaluate,
    "export": run_export,
    "generate": run_generate,
    "perplexity": run_perplexity,
    "serve": run_serve,
}

if __name__ == "__main__":
    # Importing argparse would add to the baselines' cold start.
    if len(sys.argv) < 2 or sys.argv[1] not in COMMANDS:
        sys.exit(f"{__doc__}\nCOMMAND is one of {', '.join(COMMANDS)}.")
    COMMANDS[sys.argv[1]](*sys.argv[2:])
