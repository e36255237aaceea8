"""The error that users see."""


class MetasenseError(Exception):
    """A fault the user can mend. The command line prints it without a traceback."""


class TransientError(MetasenseError):
    """One that may be gone at the next try."""


# The exit status for those, as in sysexits.h. Flows try a stage again when they see it.
TRY_AGAIN = 75


def is_transient(error: BaseException | None) -> bool:
    """Whether a network or a busy server is behind the error, however libraries wrapped it."""
    while error is not None:
        response = getattr(error, "response", error)
        if isinstance(
            status := getattr(response, "status_code", getattr(error, "code", None)), int
        ):
            return is_transient_status(status)
        kinds = {kind.__name__ for kind in type(error).__mro__}
        if kinds & {
            "ConnectionError",
            "TransientError",
            "TimeoutError",
            "TransportError",
            "URLError",
        }:
            return True
        error = error.__cause__
    return False


def is_transient_status(status: int) -> bool:
    return status in (408, 429) or status >= 500


def first_line(error: BaseException) -> str:
    """Shorten a library's error to what fits inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__


_EXTRAS = {
    "vision": ("PIL", "datasets", "open_clip", "timm", "torchvision"),
    "llm": ("accelerate", "peft"),
    "endpoints": ("openai",),
    "gateway": ("aiohttp", "fastapi", "prometheus_client", "psycopg", "sqlalchemy", "uvicorn"),
    "vision,llm": ("huggingface_hub", "safetensors", "torch", "transformers"),
    "lab": ("pyreadstat", "rdata"),
    "pipeline": (
        *("dask", "distributed", "dvc", "mlflow", "prefect", "prefect_dask", "psutil", "skops"),
    ),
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
