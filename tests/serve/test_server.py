"""The startup and the shutdown of `textlathe serve`."""

import http.client
import os
import re
import signal
import socket
import subprocess
import sys
import time

import pytest


@pytest.mark.skipif(os.name != "posix", reason="requires POSIX signals")
@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_finishes_active_requests_and_exits_with_zero(classifier, tmp_path, signal_number):
    classifier.save(tmp_path / "model")
    command = [sys.executable, "-m", "textlathe", "serve", tmp_path / "model", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        port = int(re.search(r"http://127.0.0.1:(\d+)", server.stderr.readline())[1])
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/health")
        connection.getresponse().read()

        # The signal arrives between the two parts of the body.
        body = b'{"texts": ["refund"]}'
        headers = {"content-type": "application/json", "content-length": len(body)}
        connection.request("POST", "/predict", body[:5], headers)
        time.sleep(0.3)
        server.send_signal(signal_number)
        time.sleep(0.3)
        connection.send(body[5:])
        assert b"billing" in connection.getresponse().read()
        assert server.wait(timeout=30) == 0
        assert server.stderr.read() == "Stopped.\n"


def test_port_in_use_is_an_input_error(run_cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = run_cli("serve", tmp_path, "--port", listener.getsockname()[1])
    assert result.code == 2
    assert "Cannot listen" in result.err
