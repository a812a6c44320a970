"""Models in float32 on the CPU, tuned or plain."""

from functools import cache

from simulst import Model, load_model
from simulst.models import download, loading
from simulst.models.hardware import Hardware
from simulst.models.reference import PlainTwin


def untuned(folder):
    return loading.load_untuned(download.identify(str(folder)), Hardware.find("cpu", "float32"))


@cache
def tuned(folder):
    return load_model(folder, device="cpu", dtype="float32")


@cache
def plain(folder):
    return Model(download.identify(str(folder)), PlainTwin(untuned(folder)))
