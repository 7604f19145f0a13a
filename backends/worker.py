"""The child process in which a backend runs. It needs only the standard library, NumPy and ml_dtypes."""

import faulthandler
import os
import sys

from ..spec.errors import OpconformError


def main() -> None:
    # The channel moves to private descriptors, so a kernel can print, and read its stdin, without harm.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    from . import wire
    from .host import Host

    try:
        host = Host(**wire.receive(requests)[0])
    except OpconformError as error:
        wire.send(replies, {"error": str(error), "exit_status": error.exit_status})
        return
    wire.send(replies, host.description)
    while True:
        try:
            (kernel, continues, headers), arrays = wire.receive(requests)
        except EOFError:
            return
        if not continues:
            host.forget()
        for call in wire.read_calls(headers, arrays):
            wire.send_observation(replies, host.observe(kernel, call))
