"""Run a model's application on uvicorn, for `textlathe serve`."""

import ipaddress
import signal
import socket
from collections.abc import Callable, Mapping, Sequence

import uvicorn

from textlathe.errors import InputError
from textlathe.serve.app import LOOPBACK_HOSTS, ServedModel, create_app

_SHUTDOWN_TIMEOUT_SECONDS = 30  # for the requests in progress when a signal arrives
_LISTEN_BACKLOG = 2048  # uvicorn's default


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket. Port 0 selects a free port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_LISTEN_BACKLOG)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port."
        ) from None
    # With Nagle's algorithm, a delayed ACK would hold each response for 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(
    model: ServedModel,
    listener: socket.socket,
    allowed_hosts: Sequence[str],
    limits: Mapping[str, int],
    log: Callable[[str], None],
) -> None:
    """Serve model on listener until SIGINT or SIGTERM.

    The Host header may be the listener's address, a loopback name or one of allowed_hosts. A
    listener that other machines can reach accepts any Host if allowed_hosts is empty.
    """
    address, port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    is_loopback = ipaddress.ip_address(address).is_loopback
    hosts = [host, *LOOPBACK_HOSTS, *allowed_hosts] if is_loopback or allowed_hosts else ["*"]
    config = uvicorn.Config(
        create_app(model, hosts=hosts, **limits),
        log_level="warning",
        access_log=False,
        ws="none",
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again after its shutdown, and the default handler would then exit
    # with a nonzero status.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, server.handle_exit)
    log(f"Serving on http://{host}:{port}/ until Ctrl-C.")
    if not is_loopback:
        log("Anyone who can reach this port can use the model: there is no authentication.")
    server.run([listener])
    log("Stopped.")
