"""Runs the command in a fork of a process that has already imported it, which saves a second in hundreds of tests."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_SECONDS = 900
_PRELOADED = ["opconform.cli.main", "opconform.conformance.running.run", "opconform.reports.output", "numpy.ma"]


def forked(arguments, folder):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    with tempfile.TemporaryDirectory() as scratch:
        streams = [Path(scratch, name) for name in ("stdout", "stderr")]
        child = context.Process(target=_command, args=(arguments, folder, dict(os.environ), streams))
        child.start()
        child.join(_SECONDS)
        child.kill()
        child.join()
        return subprocess.CompletedProcess(arguments, child.exitcode, *(each.read_text("utf-8") for each in streams))


def _command(arguments, folder, environment, streams):
    from opconform.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv[1:] = arguments
    main()
