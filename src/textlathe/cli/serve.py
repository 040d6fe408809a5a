"""The `textlathe serve` command."""

import sys
from functools import partial
from typing import Annotated

from typer import Option

from textlathe.cli import flags


def run_serve(
    model_directory: flags.ModelDirectory,
    host: Annotated[
        str,
        Option("--host", metavar="H", help="The address to bind. 0.0.0.0 admits other machines."),
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="N", min=0, max=65535, help="0 chooses a free port.")
    ] = 8000,
    allowed_hosts: Annotated[
        list[str] | None,
        Option(
            "--allow-host", metavar="NAME", help="Also accept this Host header, such as a proxy's."
        ),
    ] = None,
    max_bytes: Annotated[
        int | None,
        Option("--max-bytes", metavar="N", min=1, help="Bytes per request. Default: 1000000."),
    ] = None,
    max_texts: Annotated[
        int | None,
        Option("--max-texts", metavar="N", min=1, help="Texts per request. Default: 1000."),
    ] = None,
    max_queue: Annotated[
        int | None,
        Option("--max-queue", metavar="N", min=1, help="Concurrent requests. Default: 256."),
    ] = None,
    max_batch: Annotated[
        int | None,
        Option("--max-batch", metavar="N", min=1, help="Texts per batch. Default: 256."),
    ] = None,
    device: flags.Device = None,
) -> None:
    """Serve a model over HTTP, with a page to try it."""
    from textlathe.inference.loading import load_model
    from textlathe.serve.server import create_listener, run_server

    limit_flags = {
        "max_bytes": max_bytes,
        "max_texts": max_texts,
        "max_queue": max_queue,
        "max_batch": max_batch,
    }
    limits = {name: limit for name, limit in limit_flags.items() if limit is not None}
    # Binding comes first, so that a port that is in use fails before the model loads.
    with create_listener(host, port) as listener:
        model = load_model(model_directory, device)
        run_server(model, listener, allowed_hosts or (), limits, partial(print, file=sys.stderr))
