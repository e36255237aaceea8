"""One form for text that systems store differently, so that it gets one score."""

import re
import unicodedata
from bisect import bisect_left
from dataclasses import dataclass

# As in [1], [2, 3], [^4], [doc 5], [6](https://…) and OpenAI's markers. No source supports these.
_CITATION = (
    r" ?(?:\[(?:\^|(?i:doc(?:ument)?|source|passage|ref)[ _:]{0,2})?\d\d?(?:[,;-] ?\d\d?)*\]"
    r"(?:\(\S+?\))?|\u3010[^\u3011\n]{0,80}\u2020[^\u3011\n]{0,200}\u3011)"
)
_CITATION_OR_CHARACTER = re.compile(rf"({_CITATION})|\r\n|.[\u0300-\u036f]*", re.DOTALL)
_REPLACED = {"\r\n": "\n", "\r": "\n", "\xa0": " ", "\ufeff": "", "\u200b": "", "\0": ""}


@dataclass(frozen=True)
class Cleaned:
    """A text, and for each of its characters the range of the original that it stands for."""

    text: str
    origins: list[tuple[int, int]]

    def original_range(self, start: int, end: int) -> tuple[int, int]:
        return self.origins[start][0], self.origins[end - 1][1]

    def cleaned_range(self, start: int, end: int) -> tuple[int, int]:
        return bisect_left(self.origins, (start, 0)), bisect_left(self.origins, (end, 0))


def cleaned(original: str) -> Cleaned:
    """With Unix line ends, composed accents and plain spaces, and no citation markers."""
    pieces, origins = [], []
    for match in _CITATION_OR_CHARACTER.finditer(original.encode(errors="replace").decode()):
        if match[1]:
            continue
        piece = unicodedata.normalize("NFC", _REPLACED.get(match[0], match[0]))
        pieces.append(piece)
        origins += [match.span()] * len(piece)
    text = "".join(pieces)
    n_leading = len(text) - len(text.lstrip())
    return Cleaned(text.strip(), origins[n_leading:])


def clean_text(original: str) -> str:
    """For a question or a context, which needs no offsets and keeps its citation markers."""
    text = original.encode(errors="replace").decode()
    for stored, plain in _REPLACED.items():
        text = text.replace(stored, plain)
    return unicodedata.normalize("NFC", text).strip()
