"""Put any item to a language model, as a question."""

from collections.abc import Mapping, Sequence

from metasense.errors import MetasenseError
from metasense.experts.expert import ExpertItem, ExpertQuestion

_CLASSIFY = "{}\nWhich class is this?"


def as_question(item: ExpertItem, classes: Sequence[str], prompt: str | None) -> ExpertQuestion:
    """A text or a row gets the classes as its choices. It stands for the `{}` in `prompt`."""
    content = item.content
    if isinstance(content, ExpertQuestion):
        return ExpertQuestion((prompt or "{}").replace("{}", content.text), content.choices)
    if isinstance(content, Mapping):
        filled = {name: value for name, value in content.items() if value is not None}
        content = "\n".join(f"{name}: {value}" for name, value in filled.items())
    if not isinstance(content, str):
        raise MetasenseError(f"A language model reads texts, rows and questions, not {item.id}.")
    return ExpertQuestion((prompt or _CLASSIFY).replace("{}", content), tuple(classes))
