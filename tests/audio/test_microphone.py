"""What a virtual microphone cannot show, with a stand-in for sounddevice."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from simulst import SimulstError
from simulst.audio.devices import find_input
from simulst.audio.microphone import Microphone
from tests.support.sounds import tone


class PortAudioError(Exception):
    pass


class Only44100:
    """Delivers two seconds of a tone, on the second input of an interface."""

    def __init__(self, samplerate, channels, blocksize, callback, **_):
        if samplerate != 44100:
            raise PortAudioError("Invalid sample rate")
        self._blocks = np.split(
            tone(2, rate=44100)[:, None] * np.float32([0, 1])[:channels], 88200 // blocksize
        )
        self._callback = callback

    def start(self):
        for block in self._blocks:
            self._callback(block, len(block), None, SimpleNamespace(input_overflow=False))


@pytest.fixture(autouse=True)
def sounddevice(monkeypatch):
    names = [("Speakers", 0), ("USB Audio", 2), ("USB Audio Pro", 2), ("Webcam", 1)]
    devices = [
        {"name": name, "index": index, "max_input_channels": channels, "default_samplerate": 44100.0}
        for index, (name, channels) in enumerate(names)
    ]
    library = SimpleNamespace(
        query_devices=lambda: devices,
        default=SimpleNamespace(device=(2, 0)),
        InputStream=Only44100,
        PortAudioError=PortAudioError,
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)


def test_a_device_that_refuses_16_khz_is_resampled_without_seams():
    blocks, audio = iter(Microphone("usb audio")), np.zeros(0)
    while len(audio) < 30000:
        audio = np.concatenate([audio, next(blocks)])
    np.testing.assert_allclose(audio[500:30000], tone(2)[500:30000] / 2, atol=1e-3)


@pytest.mark.parametrize(
    ("wanted", "name"),
    [(None, "USB Audio Pro"), ("2", "Webcam"), ("cam", "Webcam"), ("USB Audio", "USB Audio")],
)
def test_an_input_by_default_number_or_name(wanted, name):
    assert find_input(wanted).name == name


@pytest.mark.parametrize(
    ("wanted", "cause"), [("USB", "2 inputs match"), ("7", "No input"), ("Speakers", "No input")]
)
def test_an_unclear_name_is_refused(wanted, cause):
    with pytest.raises(SimulstError, match=cause):
        find_input(wanted)


def test_one_microphone_that_windows_lists_for_each_sound_system_is_one_match():
    name, devices = "Microphone (Yeti Stereo Microphone)", sys.modules["sounddevice"].query_devices()
    devices += [devices[1] | {"name": each, "index": n} for n, each in enumerate([name[:31], name, name], 4)]
    assert find_input("yeti").device == 4
