import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, time
from textlathe.cli.signals import unwind_on_termination

class SignalInFinalizer:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

with unwind_on_termination():
    try:
        SignalInFinalizer()
        for _ in range(3000):
            time.sleep(0.01)
        print("completed", flush=True)
    finally:
        print("cleaned up", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_signal_during_a_finalizer_still_interrupts():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.stdout == "cleaned up\n"
    assert result.returncode == -signal.SIGTERM
