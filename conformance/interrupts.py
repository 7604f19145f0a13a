"""Makes sure that a Ctrl-C arrives."""

import os
import signal
import sys
import threading
from typing import Any

_RETRY_SECONDS = 0.05


def repeat_lost_interrupts() -> None:
    """Python prints and drops a KeyboardInterrupt that lands in a finalizer, and Hypothesis runs many of those."""
    usual = sys.unraisablehook

    def hook(lost: Any) -> None:
        if issubclass(lost.exc_type, KeyboardInterrupt):
            threading.Timer(_RETRY_SECONDS, os.kill, [os.getpid(), signal.SIGINT]).start()
        else:
            usual(lost)

    sys.unraisablehook = hook
