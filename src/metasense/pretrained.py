"""Load transformers checkpoints whole, or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from metasense.errors import MetasenseError, first_line
from metasense.hardware import is_out_of_memory

SMALLER_MODEL = (
    "Choose a smaller model, or stop what else holds the device. A language model's weights take "
    "2 bytes each with hardware.precision bf16 or fp16, and 4 with fp32."
)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Report a checkpoint that does not load as the user's error, and keep transformers quiet."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    hook = transformers.logging.set_tqdm_hook(_silent_bar)
    try:
        yield
    except (OSError, ValueError, RuntimeError, MemoryError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise MetasenseError(f"Out of memory while loading {name}. {SMALLER_MODEL}") from error
        raise MetasenseError(f"Model {name} did not load: {first_line(error)}.") from error
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def _silent_bar(factory: Any, arguments: Any, options: dict[str, Any]) -> Any:
    return factory(*arguments, **options | {"disable": True})


def load_pretrained(
    auto_class: Any,
    folder: Path,
    *,
    dtype: torch.dtype = torch.float32,
    optional: tuple[str, ...] = (),
) -> tuple[Any, list[str]]:
    """The model, and those of its weights under the `optional` prefixes that the folder lacks."""
    model, report = auto_class.from_pretrained(
        folder,
        dtype=dtype,
        use_safetensors=True,
        trust_remote_code=False,
        use_kernels=False,  # or a model on a GPU downloads code from the Hub, and runs it
        output_loading_info=True,
    )
    missing = sorted(report["missing_keys"])
    if needed := [name for name in missing if not name.startswith(optional)]:
        raise ValueError(f"its checkpoint lacks {len(needed)} weights, such as {needed[0]}")
    return model, missing
