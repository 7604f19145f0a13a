"""Makes sure that a Ctrl-C arrives."""

import os
import signal
import sys
import threading

_RETRY_SECONDS = 0.05


def _interrupt() -> None:
    if sys.platform == "win32":  # There os.kill ends the process at once, and runs no handler.
        signal.raise_signal(signal.SIGINT)
    else:  # Raised in this thread alone, it would not wake a main thread that waits.
        os.kill(os.getpid(), signal.SIGINT)


def repeat_lost_interrupts() -> None:
    """Python prints and drops a KeyboardInterrupt that lands in a finalizer, and Hypothesis runs many of those."""
    usual = sys.unraisablehook

    def hook(lost: "sys.UnraisableHookArgs") -> None:
        if issubclass(lost.exc_type, KeyboardInterrupt):
            threading.Timer(_RETRY_SECONDS, _interrupt).start()
        else:
            usual(lost)

    sys.unraisablehook = hook
