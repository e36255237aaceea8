"""What one image costs an expert."""

import statistics
import time

from metasense.datasets.image_set import ImageSet
from metasense.experts.encoder import Encoder
from metasense.experts.inference import embed_images
from metasense.hardware import Hardware

_TIMED_BATCHES = 3


def seconds_for_an_image(
    name: str, encoder: Encoder, images: ImageSet, hardware: Hardware, batch_size: int
) -> float:
    """Decoding included: the median of a few random batches, after one to warm up."""
    encoder.module.to(hardware.device, memory_format=hardware.memory_format)  # type: ignore[call-overload]
    seconds = []
    for seed in range(1 + _TIMED_BATCHES):
        batch = images.pool.sample(batch_size, replace=True, random_state=seed).index.tolist()
        started = time.perf_counter()
        embed_images(encoder, images, batch, hardware, batch_size, f"timing {name}")
        seconds.append((time.perf_counter() - started) / batch_size)
    return float(f"{statistics.median(seconds[1:]):.3g}")
