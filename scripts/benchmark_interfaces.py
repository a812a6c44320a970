"""The seconds that one recording takes through each interface, and the words that come out.

Start-up is included, except for the server, which is running when the file is sent.
`live` reads a pipe at the pace of speech, so it takes at least as long as the recording.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import aiohttp
from servers import SERVE, started

INTERFACES = ("translate", "live", "batch", "serve", "python")
PROGRAM = """
import sys, simulst
audio, source, target, model, *translator = sys.argv[1:]
stream = simulst.load_model(model, translator=translator).stream(source=source, target=target)
for samples in simulst.read_audio(audio):
    print(*(commit.text for commit in stream.push(samples)), sep="", end="")
print(*(commit.text for commit in stream.finish()), sep="")
"""


def timed(work: Callable[[], str]) -> tuple[float, str]:
    began_s = perf_counter()
    text = work()
    return perf_counter() - began_s, text


def python(*arguments: object, stdin: bytes = b"") -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout.decode()


async def upload(url: str, audio: Path, target: str) -> str:
    form = {"file": audio.open("rb"), "response_format": "text", "to": target}
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(), raise_for_status=True) as client,
        client.post(f"{url}/v1/audio/translations", data=form) as response,
    ):
        return await response.text()


def measure(interface: str, arguments: argparse.Namespace) -> tuple[float, str]:
    audio, translator = arguments.audio, arguments.translator
    options = ["--from", arguments.source, "--to", arguments.to, "--model", arguments.model]
    options += ["--translator", translator] if translator else []
    command = ["-m", "simulst", interface, *options]
    if interface == "serve":
        with started([*SERVE, *options]) as (url, _):
            return timed(lambda: asyncio.run(upload(url, audio, arguments.to)))
    if interface == "python":
        given = audio, arguments.source, arguments.to, arguments.model, translator
        return timed(lambda: python("-c", PROGRAM, *filter(None, given)))
    if interface == "live":
        return timed(lambda: python(*command, "-", stdin=audio.read_bytes()))
    if interface == "batch":
        with tempfile.TemporaryDirectory() as folder:
            seconds, _ = timed(lambda: python(*command, audio, "-o", folder, "--format", "txt"))
            return seconds, next(Path(folder).glob("*.txt")).read_text("utf-8")
    return timed(lambda: python(*command, audio))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path)
    parser.add_argument("--from", dest="source", required=True)
    parser.add_argument("--to", default="en")
    parser.add_argument("--model", default="whisper-small")
    parser.add_argument("--translator")
    parser.add_argument("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    arguments = parser.parse_args()
    print("| Interface | Seconds | Words |\n|---|---|---|")
    for interface in arguments.interfaces:
        seconds, text = measure(interface, arguments)
        print(f"| {interface} | {seconds:.1f} | {len(text.split())} |", flush=True)


if __name__ == "__main__":
    main()
