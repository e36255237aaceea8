"""A reply's confidence: the one that it states, or the probability of its answer's tokens."""

import math
import re
from collections.abc import Sequence

from metasense.endpoints.answer_text import Span
from metasense.endpoints.reasoning import blank
from metasense.endpoints.reply import Token

_NUMBER = r"\d+(?:[.,]\d+)?|\.\d+"
_LABEL = re.compile(
    r"""[(\[*_"]{0,3} \b(?:my[ ])? confidence
    (?:[ ](?:level|score|in[ ](?:my|the|this)[ ]answer))? (?:[ ]?\([^()\n]{0,30}\))?
    [*_" ]{0,4} (?:[:=\uff1a] | \bis\b(?=[ ]\d))""",
    re.IGNORECASE | re.VERBOSE,
)
_VALUE = re.compile(
    rf"""[\s*_"<~≈]* (?:(?:about|around|approximately)[ ] | [a-z ]{{3,12}}\((?=[\d.]+[ ]?%))?
    (?P<number>{_NUMBER}) >?[ ]?
    (?: (?P<range>%?[ ]?(?:-|–|to)[ ]?\d | e-?\d) | (?P<percent>%|\uff05|percent)
      | (?:/|out[ ]of)[ ]?(?P<whole>\d+) )?""",
    re.IGNORECASE | re.VERBOSE,
)
_IN_WORDS = re.compile(rf"\bI(?: am|'m) (?:about )?({_NUMBER}) ?% (?:sure|confident|certain)\b")
_SPECIAL_TOKEN = re.compile(r"<[|\uff5c].*[|\uff5c]>|</s>|<eos>|<end_of_turn>|<turn\|>|")
# Some servers give tokens as the vocabulary spells them, with marks for spaces and line breaks.
_SPACE = re.compile(r"\s|▁|Ġ|Ċ".encode())
# OpenAI's code for a token whose probability it does not give.
_UNKNOWN_LOGPROB = -9999
_ROUNDING = 1e-3


def stated_confidence(reply: str, *, is_cut: bool = False) -> float | None:
    """The last one stated. It is a percentage, unless it is written as 0.8 or 8/10 are."""
    labels = list(_LABEL.finditer(reply))
    if not labels:
        in_words = _IN_WORDS.findall(reply)
        return _probability(_as_float(in_words[-1]) / 100) if in_words else None
    value = _VALUE.match(reply, labels[-1].end())
    if not value or value["range"]:
        return None
    number = _as_float(value["number"])
    if value["percent"]:
        return _probability(number / 100)
    if is_cut and value.end() >= len(reply.rstrip(" .,/")):
        return None  # 9 may be the start of 95
    if value["whole"]:
        return _probability(number / int(value["whole"])) if int(value["whole"]) else None
    if value["number"] == "1":
        return None  # either 1% or certain
    is_fraction = not value["number"].isdigit() and number <= 1
    return _probability(number if is_fraction else number / 100)


def blank_stated_confidence(reply: str) -> str:
    """With spaces in place of each statement of confidence, which is no part of the answer."""
    for label in _LABEL.finditer(reply):
        value = _VALUE.match(reply, label.end())
        # JSON may have the answer later on the same line.
        rest = re.compile(r"[^\n,;]*").match(reply, value.end() if value else label.end())
        reply = blank(reply, label.start(), rest.end() if rest else label.end())
    for statement in _IN_WORDS.finditer(reply):
        reply = blank(reply, *statement.span())
    return reply


def token_probability(reply: str, span: Span, tokens: Sequence[Token]) -> float | None:
    """The probability of the tokens that spell a span of the reply, and of no others.

    A server that takes the reasoning out of the reply may leave its tokens in, so the two are
    lined up from their ends. None if the tokens do not spell the reply.
    """
    tokens = list(tokens)
    while tokens and _is_special(tokens[-1]) and not _ends_with(reply, tokens[-1]):
        tokens.pop()
    pieces = [_SPACE.sub(b"", token.utf8) for token in tokens]
    token_of_byte = [place for place, piece in enumerate(pieces) for _ in piece]
    from_start = _SPACE.sub(b"", reply[span.start :].encode())
    after_end = _SPACE.sub(b"", reply[span.end :].encode())
    if len(from_start) == len(after_end) or not b"".join(pieces).endswith(from_start):
        return None
    first = token_of_byte[-len(from_start)]
    last = token_of_byte[-len(after_end) - 1]
    total = 0.0
    for token in tokens[first : last + 1]:
        if token.logprob is None or not _UNKNOWN_LOGPROB < token.logprob <= _ROUNDING:
            return None
        total += token.logprob
    return math.exp(min(total, 0))


def _is_special(token: Token) -> bool:
    return bool(_SPECIAL_TOKEN.fullmatch(token.utf8.decode(errors="replace").strip()))


def _ends_with(reply: str, token: Token) -> bool:
    written = token.utf8.strip()
    return bool(written) and reply.rstrip().encode().endswith(written)


def _as_float(number: str) -> float:
    return float(number.replace(",", "."))


def _probability(value: float) -> float | None:
    return value if value <= 1 else None
