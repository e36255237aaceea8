"""Run one expert over every stream."""

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from tqdm import tqdm

from metasense.datasets.image_set import ImageSet, ImageStream
from metasense.experts.encoder import Encoder
from metasense.experts.heads import Matrix, probe_logits, zero_shot_logits
from metasense.experts.settings import ExpertSettings
from metasense.hardware import Hardware
from metasense.trials.logits import top_log_odds
from metasense.trials.table import TrialTable


def run_expert(
    name: str, settings: ExpertSettings, encoder: Encoder, images: ImageSet, hardware: Hardware
) -> dict[str, TrialTable]:
    """A trial table for each stream."""
    encoder.module.to(hardware.device, memory_format=hardware.memory_format)  # type: ignore[call-overload]
    wanted = [item for stream in images.streams.values() for item in stream.items]
    if settings.head == "probe":
        wanted += [item for stream in images.streams.values() for item in stream.probe_items]
    items = list(dict.fromkeys(wanted))
    embeddings = pd.DataFrame(
        embed_images(encoder, images, items, hardware, settings.batch_size, name), index=items
    )
    return {
        stream_name: _trials(
            name, images, stream, _logits(settings, encoder, images, stream, embeddings)
        )
        for stream_name, stream in images.streams.items()
    }


@torch.inference_mode()
def embed_images(
    encoder: Encoder,
    images: ImageSet,
    items: list[str],
    hardware: Hardware,
    batch_size: int,
    title: str,
) -> Matrix:
    batches = []
    with tqdm(total=len(items), desc=title, unit="image", mininterval=1) as progress:
        for start in range(0, len(items), batch_size):
            batch = items[start : start + batch_size]
            pixels = torch.stack([encoder.preprocess(images.open(item)) for item in batch])
            pixels = pixels.to(hardware.device, memory_format=hardware.memory_format)
            with hardware.autocast():
                # Copied, or a view of one token would keep all the batch's tokens in memory.
                batches.append(encoder.embed_images(pixels).to("cpu", torch.float32, copy=True))
            progress.update(len(batch))
    return torch.cat(batches).double().numpy()


@torch.inference_mode()
def _logits(
    settings: ExpertSettings,
    encoder: Encoder,
    images: ImageSet,
    stream: ImageStream,
    embeddings: pd.DataFrame,
) -> Matrix:
    in_stream = embeddings.loc[stream.items].to_numpy()
    if settings.head == "probe":
        labels = images.pool.loc[stream.probe_items, "label"].tolist()
        for_probe = embeddings.loc[stream.probe_items].to_numpy()
        return probe_logits(for_probe, labels, stream.classes, in_stream)
    assert encoder.embed_texts is not None  # the settings and the back ends refuse the rest
    prompts = [settings.prompt.replace("{}", name) for name in stream.classes]
    texts = encoder.embed_texts(prompts).cpu().double().numpy()
    return zero_shot_logits(in_stream, texts, encoder.logit_scale)


def _trials(expert: str, images: ImageSet, stream: ImageStream, logits: Matrix) -> TrialTable:
    shown = images.pool.loc[stream.items]
    probabilities = softmax(logits, axis=1)
    predictions = np.array(stream.classes)[logits.argmax(axis=1)]
    frame = pd.DataFrame(
        {
            "item": stream.items,
            "expert": expert,
            "confidence": probabilities.max(axis=1),
            "correct": predictions == shown["label"].to_numpy(),
            "score": top_log_odds(logits),
            "prediction": predictions,
            "label": shown["label"].to_numpy(),
            "domain": shown["domain"].to_numpy(),
            "probabilities": list(probabilities),
        }
    )
    return TrialTable(frame, classes=tuple(stream.classes))
