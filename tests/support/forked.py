"""The command in a process that has torch imported already, which is half of most runs."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

IS_AVAILABLE = sys.platform == "linux"


def run(arguments, timeout_s, cwd=None):
    """Returns its exit status, standard output and standard error."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("stdout", "stderr")]
        process = context.Process(target=_main, args=(arguments, files, cwd or Path.cwd(), dict(os.environ)))
        process.start()
        process.join(timeout_s)
        process.kill()
        assert process.exitcode is not None, "timed out"
        return process.exitcode, *(file.read_bytes() for file in files)


def _main(arguments, files, cwd, environment):
    for descriptor, file in enumerate(files, 1):
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.argv = ["simulst", *arguments]
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    from simulst.cli import main

    main()
