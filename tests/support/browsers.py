"""Finds the browsers, and drives Firefox."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

PATIENCE = 60
"""Seconds."""


def installed(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")


def mark(page, words):
    """In Chromium's matrix."""
    return page.locator("#matrix").get_by_role("button", name=words)


def eventually(read, holds=bool):
    deadline = time.monotonic() + PATIENCE
    while not holds(value := read()):
        assert time.monotonic() < deadline, f"gave up at {value!r}"
        time.sleep(0.03)
    return value


class Firefox:
    """Sends WebDriver's commands over Marionette, the protocol that Firefox has built in.

    Playwright needs a Firefox of its own making, and Selenium needs geckodriver, which Debian does not have.
    """

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession", timeouts={"implicit": PATIENCE * 1000})

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) != b":":
            assert byte, "Firefox closed the connection"
            length += byte
        return json.loads(self._stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value", result) if isinstance(result, dict) else result

    def _element(self, selector):
        (reference,) = self.send("FindElement", using="css selector", value=selector).values()
        return reference

    def click(self, selector):
        self.send("ElementClick", id=self._element(selector))

    def type(self, selector, text):
        self.send("ElementSendKeys", id=self._element(selector), text=text)

    def value_of(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def expect(self, selector, texts):
        """Waits until the visible elements that match have these texts."""
        shown = f"[...document.querySelectorAll({selector!r})].filter((each) => each.checkVisibility())"
        eventually(lambda: self.value_of(f"{shown}.map((each) => each.textContent)"), lambda found: found == texts)


@contextmanager
def firefox(folder):
    """Headless and offline, with a new profile in `folder`. It picks a free port, and writes that there."""
    command = [installed("firefox", "firefox-esr"), "--headless", "--marionette", "--offline", "--profile", folder]
    (folder / "user.js").write_text(
        'user_pref("marionette.port", 0);\nuser_pref("dom.ipc.processPrelaunch.enabled", false);\n'
    )
    port = folder / "MarionetteActivePort"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"HOME": str(folder)}, **quiet) as process:
        try:
            eventually(lambda: process.poll() is not None or (port.exists() and port.read_text()))
            assert process.poll() is None, "Firefox did not start"
            address = ("127.0.0.1", int(port.read_text()))
            with socket.create_connection(address, 2 * PATIENCE) as connection, connection.makefile("rwb") as stream:
                yield Firefox(stream)
        finally:
            process.terminate()
