"""An HTTP server in a subprocess on loopback, and a load generator for it.

The clients write preformatted requests to raw streams, because they share the server's CPU cores.
"""

import asyncio
import http.client
import json
import math
import re
import socket
import subprocess
import sys
import time
from itertools import count
from typing import NamedTuple

import psutil

_HOST = "127.0.0.1"
_STARTUP_POLL_SECONDS = 0.01


class Response(NamedTuple):
    body_index: int  # of the request's body
    content: bytes
    latency_seconds: float


class Server:
    """A context manager that waits for the server on entry and terminates it on exit.

    command holds the arguments of the Python interpreter, and must accept a final `--port PORT`.
    """

    def __init__(self, command):
        with socket.create_server((_HOST, 0)) as listener:
            self.port = listener.getsockname()[1]
        arguments = [sys.executable, *map(str, command), "--port", str(self.port)]
        self.process = psutil.Popen(arguments, stderr=subprocess.DEVNULL)
        self.connection = http.client.HTTPConnection(_HOST, self.port)

    def __enter__(self):
        while self.process.poll() is None:
            try:
                self.connection.request("GET", "/openapi.json")
                self.connection.getresponse().read()
                return self
            except ConnectionError:
                self.connection.close()
                time.sleep(_STARTUP_POLL_SECONDS)
        raise RuntimeError(
            f"The server {self.process.args} exited with status {self.process.returncode} "
            "before it responded."
        )

    def __exit__(self, *exception_info):
        self.connection.close()
        self.process.terminate()
        self.process.wait()

    @property
    def resident_gigabytes(self):
        return self.process.memory_info().rss / 1e9

    def post_json(self, path, body):
        """Send one request and return the content of its response."""
        self.connection.close()  # The server may have dropped an idle connection.
        headers = {"Content-Type": "application/json"}
        self.connection.request("POST", path, json.dumps(body).encode(), headers)
        response = self.connection.getresponse()
        assert response.status == 200, response.read()
        return response.read()

    def generate_load(self, path, bodies, client_count, seconds=math.inf, request_count=math.inf):
        """Post bodies cyclically until seconds or request_count is reached. Return the responses.

        The load is a closed loop: each client sends a request as soon as it has its last response.
        """
        requests = [_format_request(path, body) for body in bodies]
        responses = []
        request_indices = count()
        deadline = time.perf_counter() + seconds

        async def run_client():
            reader, writer = await asyncio.open_connection(_HOST, self.port)
            for request_index in request_indices:
                start_time = time.perf_counter()
                if start_time >= deadline or request_index >= request_count:
                    break
                body_index = request_index % len(requests)
                writer.write(requests[body_index])
                content = await _read_response(reader)
                responses.append(Response(body_index, content, time.perf_counter() - start_time))
            writer.close()

        async def run_clients():
            await asyncio.gather(*(run_client() for _ in range(client_count)))

        asyncio.run(run_clients())
        return responses


def _format_request(path, body):
    content = json.dumps(body)  # ASCII, so that its length is also its size in bytes
    return (
        f"POST {path} HTTP/1.1\r\n"
        "Host: localhost\r\n"
        "Content-Type: application/json\r\n"
        f"Content-Length: {len(content)}\r\n"
        f"\r\n{content}"
    ).encode()


async def _read_response(reader):
    headers = await reader.readuntil(b"\r\n\r\n")
    assert headers.startswith(b"HTTP/1.1 200"), headers
    content_length = int(re.search(rb"length: (\d+)", headers)[1])
    return await reader.readexactly(content_length)
