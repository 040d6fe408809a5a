"""Run cleanup code when the process is asked to terminate."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_TERMINATION_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGBREAK")
]
_REDELIVERY_DELAY_SECONDS = 0.1


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Turn a termination signal into KeyboardInterrupt, and re-raise it after the block.

    By default these signals end Python without running finally blocks, which would leave
    temporary files behind. Re-raising preserves the exit status that supervisors expect.
    """
    received_signals: list[int] = []

    def raise_interrupt(number: int, frame: FrameType | None) -> None:
        received_signals.append(number)
        raise KeyboardInterrupt

    previous_hook = sys.unraisablehook

    def redeliver_lost_signal(unraisable: sys.UnraisableHookArgs) -> None:
        # Python discards an exception that is raised in a finalizer or a weakref callback. The
        # signal is sent again after a delay, because this hook's exceptions are discarded too.
        if unraisable.exc_type is KeyboardInterrupt and received_signals:
            arguments = [received_signals[0]]
            threading.Timer(_REDELIVERY_DELAY_SECONDS, signal.raise_signal, arguments).start()
        else:
            previous_hook(unraisable)

    is_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
    handled_signals = [
        number
        for number in _TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) == signal.SIG_DFL
    ]
    for number in handled_signals:
        signal.signal(number, raise_interrupt)
    sys.unraisablehook = redeliver_lost_signal
    try:
        yield
    finally:
        sys.unraisablehook = previous_hook
        for number in handled_signals:
            signal.signal(number, signal.SIG_DFL)
        if received_signals:
            signal.raise_signal(received_signals[0])
