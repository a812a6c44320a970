"""`simulst live` and `simulst devices`"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from simulst.audio.url import Url
from simulst.cli.interrupts import GracefulStop
from simulst.cli.messages import needing_extra, say
from simulst.cli.options import Outputs, PcmRate, StreamOptions, Track, takes_stream_options
from simulst.cli.pages import serve_audience, serve_overlay
from simulst.cli.sources import Reconnect, Token, check_token, open_live
from simulst.errors import SimulstError
from simulst.settings import SUBTITLE_SETTINGS, Settings

if TYPE_CHECKING:
    from simulst.streaming.live import Listener, LiveSource
    from simulst.web.remote import RemoteListener


@takes_stream_options
def live(
    options: StreamOptions,
    url: Annotated[
        str | None,
        Argument(metavar="[URL|-]", help="A stream to listen to instead, or - for a pipe."),
    ] = None,
    mics: Annotated[
        list[str] | None,
        Option("--mic", metavar="NAME", help="A name or number from 'simulst devices'. Repeat it to mix."),
    ] = None,
    track: Track = None,
    pcm_rate: PcmRate = None,
    reconnect: Reconnect = 600,
    outputs: Outputs = None,
    record: Annotated[Path | None, Option(metavar="FILE", help="Keep the audio as .flac or .wav.")] = None,
    overlay: Annotated[
        bool, Option("--overlay", help="Serve a caption page for OBS or a projector.")
    ] = False,
    overlay_port: Annotated[int, Option(metavar="N", min=0, max=65535, help="Its port on 127.0.0.1.")] = 8765,
    audience: Annotated[
        bool, Option("--audience", help="Serve the text to phones on the local network.")
    ] = False,
    audience_host: Annotated[
        str | None, Option(metavar="H", help="Its address. Default: this machine's on that network.")
    ] = None,
    audience_port: Annotated[int, Option(metavar="N", min=0, max=65535, help="Its port.")] = 8766,
    audience_key: Annotated[
        str | None, Option(metavar="KEY", help="The secret part of its address. Default: a new one.")
    ] = None,
    caption_file: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Keep the last two lines in a file, for OBS: of the first language, or with {lang} of each.",
        ),
    ] = None,
    server: Annotated[
        str | None, Option(metavar="URL", help="Have a 'simulst serve' translate, instead of a model here.")
    ] = None,
    token: Token = None,
    max_lag: Annotated[
        float, Option(metavar="S", min=1, max=3600, help="Skip audio that has waited longer for the model.")
    ] = 30,
) -> None:
    """Subtitle a microphone or a stream until Ctrl-C.

    $ simulst live --from en --to de --overlay
    $ simulst live --to en,de,source --audience --record talk.flac -o talk.jsonl
    $ simulst live --to en --mic 0 --mic 2 --model whisper-base
    """
    settings, languages = options.settings(), options.languages
    if server is None:
        options.check([settings])
    else:
        _check_for_server(options, settings, token)
    if (audience_host or audience_key) and not audience:
        raise SimulstError("--audience-host and --audience-key describe the phones' page. Add --audience.")

    from simulst.audio.capture import Capture
    from simulst.files import move_aside
    from simulst.outputs.captions import Captions, write_caption_file
    from simulst.outputs.files import OutputFile, for_each_language
    from simulst.outputs.recorder import Recorder
    from simulst.outputs.sinks import ResilientSinks
    from simulst.outputs.status import Meter
    from simulst.outputs.terminal import Terminal

    wanted = for_each_language(outputs or (), languages)
    caption_files = for_each_language([caption_file] if caption_file else [], languages)
    paths, caption_paths = ([output.path for output in each] for each in (wanted, caption_files))
    _check_files(paths, record, caption_paths, options.input_files)
    heard = open_live(url, mics or (), track, pcm_rate, reconnect)
    with ExitStack() as stack:
        captions = serve_overlay(stack, languages, settings, overlay_port) if overlay else {}
        phones = (
            serve_audience(stack, languages, audience_host, audience_port, audience_key) if audience else {}
        )
        listen_to = _load(options, settings) if server is None else _connect(options, server, token, max_lag)

        stop = stack.enter_context(GracefulStop())
        for path in filter(None, [*paths, record, *caption_paths]):
            move_aside(path)  # even simulst's own: an event cannot be held again
        files = [(stack.enter_context(OutputFile(*output, settings)), output.languages) for output in wanted]
        recorder = stack.enter_context(Recorder(record)) if record else None
        for path, (language, *_) in caption_files:
            show = partial(write_caption_file, path)
            captions[stack.enter_context(Captions(language, settings, show))] = [language]
        capture = Capture(heard.blocks, max_lag, recorder.write if recorder else None)
        listener = listen_to(capture, heard.stall_s)
        say(f"Listening to {heard.name}. Ctrl-C stops.")
        terminal = stack.enter_context(Terminal(languages, Meter(listener.reading)))
        sinks = ResilientSinks([*files, *captions.items(), *phones.items(), (terminal, languages)])
        for commits in listener.listen(lambda: stop.requested() or not (sinks.has_any or recorder)):
            for commit in commits:
                sinks.write(commit)
            terminal.show_drafts(listener.drafts)
            sinks.each(captions, Captions.clear_if_stale)
    say(listener.summary())
    if capture.error:
        raise capture.error
    if sinks.failed or (recorder and recorder.failed):
        raise Exit(1)


def devices() -> None:
    """List the sound inputs that --mic can name.

    $ simulst devices
    """
    from simulst.audio.devices import find_input, list_inputs

    find_input(None)
    for number, entry in enumerate(list_inputs()):
        notes = [
            f"{entry.rate} Hz",
            "default" * entry.is_default,
            "system audio" * entry.name.endswith(".monitor"),
        ]
        name = "".join(filter(str.isprintable, entry.name))
        print(f"{number:2}  {name}  ({', '.join(filter(None, notes))})")


def _load(options: StreamOptions, settings: Settings) -> Callable[["LiveSource", float], "Listener"]:
    from simulst.streaming.live import Listener

    model = options.load([settings])
    stream = model.open(options.tasks, settings)
    model.warm_up(options.tasks, settings)
    return partial(Listener, stream)


def _connect(
    options: StreamOptions, address: str, token: str | None, max_lag_s: float
) -> Callable[["LiveSource", float], "RemoteListener"]:
    with needing_extra("web"):
        from simulst.web.remote import RemoteListener, RemoteServer

    server = RemoteServer(Url.parse(address, ("http", "https", "ws", "wss")), token, options.tasks)
    return partial(RemoteListener, server, max_lag_s=max_lag_s)


def _check_for_server(options: StreamOptions, settings: Settings, token: str | None) -> None:
    check_token(token)
    only_subtitles = Settings(**{name: getattr(settings, name) for name in SUBTITLE_SETTINGS})
    if options.model or options.translators or options.device or options.dtype or settings != only_subtitles:
        raise SimulstError(
            "The server chooses the model and the policy. Give those options to 'simulst serve'."
        )


def _check_files(
    outputs: Sequence[Path], record: Path | None, captions: Sequence[Path], inputs: list[Path]
) -> None:
    from simulst.outputs.files import check_outputs
    from simulst.outputs.recorder import SUFFIXES

    inputs = [*inputs, Path("/dev/stdin")]
    check_outputs(outputs, inputs)
    if record:
        check_outputs([record], inputs, SUFFIXES)
    suffixes = [path.suffix.lower() for path in captions]
    check_outputs(captions, [*inputs, *outputs, *([record] if record else [])], suffixes)
