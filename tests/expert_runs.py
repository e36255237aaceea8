"""Experts on the digits, as the pipeline runs them."""

from metasense.datasets.image_set import open_image
from metasense.experts.backends import load_expert
from metasense.experts.settings import ExpertSettings
from metasense.experts.stream_run import StreamRun
from metasense.experts.streams import streams_of_images
from metasense.progress import UNKEPT
from metasense.settings import HardwareSettings

FP32 = HardwareSettings(device="cpu", precision="fp32")


def expert_of(**settings):
    return load_expert(ExpertSettings(**settings), FP32)


def stream_run(expert, images, batch_size=16, progress=UNKEPT):
    return StreamRun("own", expert, streams_of_images(images), batch_size, progress)


def trials_of(expert, images):
    return stream_run(expert, images).trials()["s"].frame


def items_of(images):
    return streams_of_images(images)["s"].items


def opened(items):
    return [open_image(item.id, item.content) for item in items]
