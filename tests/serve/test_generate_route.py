"""POST /generate: its responses and its batching."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor

from textlathe import load
from textlathe.generation.sampling import SamplingConfig
from textlathe.serve.executor import InferenceExecutor
from textlathe.serve.generation_batcher import GenerationBatcher


def test_streamed_and_complete_responses_match_the_python_api(
    start_server, language_model_directory
):
    model = load(language_model_directory)
    options = {"max_tokens": 12, "seed": 3}
    prompts = ["Please help", "my", "with billing:", ""]
    expected = [model.generate(prompt, **options).removeprefix(prompt) for prompt in prompts]
    client = start_server(model)

    def read_stream(prompt):
        response = client.post("/generate", json={"prompt": prompt, "stream": True, **options})
        assert response.headers["content-type"].startswith("text/event-stream")
        *events, last_event = re.findall("data: (.*)\n\n", response.text)
        assert last_event == "[DONE]"
        assert len(events) > 1
        return "".join(json.loads(event)["text"] for event in events)

    with ThreadPoolExecutor(len(prompts)) as pool:
        assert list(pool.map(read_stream, prompts)) == expected
    response = client.post("/generate", json={"prompt": "my", **options})
    assert response.json() == {"text": expected[1]}
    assert client.post("/generate", json={"max_tokens": 10**6}).status_code == 422


def test_concurrent_prompts_share_a_batch_and_keep_their_seeds(
    language_model_directory, monkeypatch
):
    model = load(language_model_directory)
    requests = [
        ("my", {"seed": 1, "max_tokens": 12}),
        ("my", {"seed": 2, "max_tokens": 12}),
        ("my", {"seed": 1, "max_tokens": 12}),
        ("Please help", {"seed": 1, "max_tokens": 12}),
        ("my", {"seed": 1, "max_tokens": 5}),
    ]
    expected = ["".join(model.stream(prompt, **options)) for prompt, options in requests]
    batch_sizes = []
    stream_batch = model.stream_batch

    def record_batch_size(prompts, *arguments):
        batch_sizes.append(len(prompts))
        return stream_batch(prompts, *arguments)

    monkeypatch.setattr(model, "stream_batch", record_batch_size)
    batcher = GenerationBatcher(model, InferenceExecutor())

    async def generate_text(prompt, options):
        chunks = batcher.stream_text(prompt, SamplingConfig(**options))
        return "".join([chunk async for chunk in chunks])

    async def generate_concurrently():
        return await asyncio.gather(*(generate_text(*request) for request in requests))

    assert asyncio.run(generate_concurrently()) == expected
    assert batch_sizes == [4, 1]
    assert expected[0] != expected[1]
