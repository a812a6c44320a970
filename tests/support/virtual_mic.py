"""A private PulseAudio server with a microphone that tests can speak into."""

import os
import subprocess

import soundfile

from tests.support.command import wait_for


class VirtualMic:
    def __init__(self, folder):
        from huggingface_hub.constants import HF_HUB_CACHE

        self._folder = folder
        (folder / ".asoundrc").write_text("pcm.!default { type pulse }\n")
        no_bus = f"unix:path={folder}/no-bus"
        self.env = {
            "HF_HUB_CACHE": HF_HUB_CACHE,
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "PULSE_SERVER": f"unix:{folder}/socket",
            "DBUS_SESSION_BUS_ADDRESS": no_bus,
            "DBUS_SYSTEM_BUS_ADDRESS": no_bus,
        }

    def start(self):
        modules = [
            f"module-native-protocol-unix socket={self._folder}/socket",
            "module-null-sink sink_name=room rate=48000 channels=1 norewinds=1",
            "module-remap-source master=room.monitor source_name=mic",
        ]
        options = "-n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm --realtime=no"
        self._server = self._spawn(
            "pulseaudio", *options.split(), *(f"--load={module}" for module in modules)
        )
        wait_for(lambda: self._spawn("pactl", "set-default-source", "mic").wait() == 0)

    def stop(self):
        self._server.terminate()
        self._server.wait()

    def pactl(self, command):
        assert self._spawn("pactl", *command.split()).wait() == 0

    def play(self, audio):
        soundfile.write(self._folder / "clip.wav", audio, 16000)
        assert self._spawn("paplay", "-d", "room", self._folder / "clip.wav").wait() == 0

    def _spawn(self, *command):
        return subprocess.Popen(command, env=os.environ | self.env, stderr=subprocess.DEVNULL)
