"""A Ctrl-C that Python dropped is sent again."""


def test_on_windows_it_interrupts_and_does_not_kill(project):
    script = """
import os, signal, sys, time
from opconform.conformance.running.interrupts import repeat_lost_interrupts

class Interrupted:
    def __del__(self): raise KeyboardInterrupt

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.platform, os.kill = "win32", lambda process, number: os._exit(number)  # As TerminateProcess does.
repeat_lost_interrupts()
try:
    Interrupted()
    for _ in range(6000):
        time.sleep(0.01)
except KeyboardInterrupt:
    print("interrupted")
"""
    done = project.python("-c", script)
    assert (done.returncode, done.stdout) == (0, "interrupted\n")
