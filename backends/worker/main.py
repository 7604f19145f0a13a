"""The child process in which a backend runs. It needs only the standard library, NumPy and ml_dtypes."""

import faulthandler
import os
import sys
from typing import TYPE_CHECKING

from ...spec.errors import OpconformError

if TYPE_CHECKING:
    from .wire import Channel


def main() -> None:
    # The channel moves to private descriptors, so a kernel can print, and read its stdin, without harm.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # A forked child that outlives this process must not hold the channel open, or our death would go unnoticed.
        private = requests.fileno(), replies.fileno()
        os.register_at_fork(after_in_child=lambda: [os.dup2(0, each, inheritable=False) for each in private])
    from .wire import Channel

    channel = Channel(requests, replies, sys.argv.pop(), is_worker=True)
    while _serve(channel):
        pass


def _serve(channel: "Channel") -> bool:
    """Loads a backend and makes its calls. Returns whether another is to be loaded."""
    from .host import Host
    from .wire import RELOAD

    try:
        host = Host(**channel.receive()[0], keep=channel.keep)
    except OpconformError as error:
        channel.send({"error": str(error), "exit_status": error.exit_status})
        return False
    channel.send(host.description)
    while True:
        try:
            kernel, calls, continues = channel.receive_calls()
        except EOFError:
            return False
        if kernel == RELOAD:
            return True
        if calls:
            channel.send_observations(calls, host.observe(kernel, calls, continues))
        else:  # The harness asks what has been loaded.
            channel.send(host.code())
