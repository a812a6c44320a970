"""Run the command as a user does."""

import os
import socket
import subprocess
import sys
import time

from tests.support import forked


def start(*arguments, env=None, module="simulst", **options):
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | (env or {}), **streams)


def simulst(*arguments, stdin=b"", **options):
    if forked.IS_AVAILABLE and "-" not in arguments and set(options) <= {"cwd"}:
        status, out, err = forked.run([*map(str, arguments)], 120, **options)
    else:
        with start(*arguments, **options) as process:
            out, err = process.communicate(stdin, timeout=120)
        status = process.returncode
    assert b"Traceback" not in err, err.decode()
    return subprocess.CompletedProcess(arguments, status, (out or b"").decode(), err.decode())


def assert_refused(done, cause):
    assert done.returncode != 0
    assert done.stdout == ""
    assert len(done.stderr.splitlines()) == 1
    assert cause in done.stderr


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
