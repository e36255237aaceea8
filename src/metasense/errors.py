"""The error that users see."""


class MetasenseError(Exception):
    """A fault the user can mend. The command line prints it without a traceback."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error to what fits inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


_EXTRAS = {
    "vision": ("open_clip", "timm", "torchvision"),
    "llm": ("accelerate", "peft", "urllib3"),
    "vision,llm": ("huggingface_hub", "safetensors", "torch", "transformers"),
    "pipeline": ("dvc", "mlflow", "prefect"),
}


def missing_extra(error: ModuleNotFoundError) -> MetasenseError:
    """Name the extra that brings a missing package. Any other missing module is raised as it is."""
    package = (error.name or "").partition(".")[0]
    for extra, packages in _EXTRAS.items():
        if package in packages:
            return MetasenseError(
                f"This needs {package}. In metasense's folder, run: pip install '.[{extra}]'"
            )
    raise error
