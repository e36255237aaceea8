"""Find the answer in a reply whose reasoning is blanked. Nothing here sees the right answer."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from metasense.datasets.grading import normalised

# The forms that announce an answer. The last one in a reply counts.
_ANNOUNCEMENTS = re.compile(
    r"""
      (?: ^[ \t#>*_-]{0,8} | (?<=[.!?>,][ ]) | (?<=[ ]{2}) | \b(?=final|my[ ]) )
        (?:(?:my|the|final|correct)[ ]){0,3} answer [*_ ]{0,4} [:\uff1a] [\s*]* (?=(?P<line>.+))
    | \bfinal[ ]answer[ ]is\b :? [\s*]* (?=(?P<final>.+))
    | "answer" \s*:\s* (?: "(?P<quoted>(?:[^"\\\n]|\\.)*)" | (?P<bare>[^\s,}]+) )
    | \A \s* (?:```(?:json)?\s*)? \{ \s* "[^"]*" \s*:\s*  # JSON with one field, of any name
        (?: "(?P<only_text>(?:[^"\\\n]|\\.)*)" | (?P<only_value>[^\s,{}\[\]"]+) ) \s* \} [\s`]* \Z
    | <answer> (?P<tagged>[^<]*) </answer>
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_BOXED = re.compile(r"\\boxed\{(?:\\text(?:bf)?\{([^{}]*)\}|((?:[^{}]|\{[^{}]*\})*))\}")
# Explanations use these words too, so they count only where nothing above is found.
_IN_PASSING = re.compile(
    r"""
    (?: \b(?:the|my|your)[ ](?:(?:correct|right|best)[ ])?(?:answer|choice|option)[ ]is\b :?
      | \b(?:the|my)[ ]answer\**:
      | \bI(?:[ ]would|'d)?[ ](?:choose|pick|select)\b
    ) [\s*]* (?=(.+))
    """,
    re.IGNORECASE | re.VERBOSE,
)
# After a short word, as in St. Louis, a full stop may end no sentence.
_SENTENCE_END = re.compile(r"(?:(?<=[a-z]{4})|(?<=\d))[*_]*[.!] +(?=[A-Z])")
_RESTATEMENT = re.compile(r"(The [^\n]{1,200}?) (?:is|are|was|were) (?=\S)")
_WRAPPING = " \t\r\n*_\"'`“”"
_KEY = re.compile(
    r"[(\[$]*(?:(?:option|choice|letter) +)?[(\[*]*([a-z]|\d{1,4})(?![\w'-]|[.,]\d)", re.IGNORECASE
)
_AFTER_A_KEY = re.compile(r"[*_$]*(?:[.):\],;]|[ \t\r]*(?:$|\n|[-–—(])| (?:is|because)\b)")
_SECOND_KEY = re.compile(r"[.)\]* ]*(?:,|/|&|or\b|and\b)[ (\[*]*([A-Z]|\d{1,4})\b(?! [a-z]|')")
_KEY_BEFORE_ITS_TEXT = re.compile(r"\b([A-Z]|\d{1,4})[*.):,(-][ *.):(-]*$")
_NEGATION = re.compile(r"\b(?:not|no|never|neither|cannot|unable)\b|n['’]t\b", re.IGNORECASE)  # noqa: RUF001
_MOST_WORDS_AROUND_A_CHOICE = 25


class Span(NamedTuple):
    start: int
    end: int


class Found(NamedTuple):
    answer: str  # a choice's text, or a free answer
    span: Span  # the characters of the reply that gave it


def find_answer(reply: str, choices: Mapping[str, str], question: str = "") -> Found | None:
    """None if the reply is empty, or does not pick exactly one of the choices."""
    announced = _announced(reply)
    span = _trimmed(reply, announced or Span(0, len(reply)))
    if span.start == span.end:
        return None
    if choices:
        return _choice_in(reply, span, choices)
    located = span if announced else _after_restatement(reply, span, question)
    if located:
        # What follows only explains it.
        sentence_end = _SENTENCE_END.search(reply, *located)
        span = _trimmed(
            reply, Span(located.start, sentence_end.start()) if sentence_end else located
        )
    return Found(reply[span.start : span.end], span)


def find_answer_before_cut(reply: str, choices: Mapping[str, str]) -> Found | None:
    """Only an answer that opens the reply and is whole. Later text may be untagged reasoning."""
    start = len(reply) - len(reply.lstrip())
    line, line_break, _ = reply[start:].partition("\n")
    first_line = reply[: start + len(line)]
    announcement = _ANNOUNCEMENTS.search(first_line)
    is_announced = announcement is not None and announcement.start() <= start
    found = find_answer(reply if choices and not is_announced else first_line, choices)
    if found is None or (is_announced and line_break):
        return found
    written = reply[found.span.start : found.span.end]
    opens_the_reply = not reply[: found.span.start].strip(_WRAPPING + "([")
    # The number 1 may be the start of 12.
    may_go_on = written.isdigit() and found.span.end == len(reply) and f"{written}0" in choices
    is_whole_key = written.upper() in choices and not may_go_on
    return found if is_whole_key and (is_announced or opens_the_reply) else None


def _announced(reply: str) -> Span | None:
    matches = [*_ANNOUNCEMENTS.finditer(reply), *_BOXED.finditer(reply)]
    matches = matches or list(_IN_PASSING.finditer(reply))
    spans = [Span(*match.span(match.lastindex or 0)) for match in matches]
    return max(spans, default=None)


def _trimmed(reply: str, span: Span) -> Span:
    text = reply[span.start : span.end]
    start = span.end - len(text.lstrip(_WRAPPING))
    end = span.start + len(text.rstrip(_WRAPPING + ".!,;"))
    return Span(start, max(start, end))


def _after_restatement(reply: str, span: Span, question: str) -> Span | None:
    """In "The capital of France is Paris", all but the last word only repeats the question."""
    restatement = _RESTATEMENT.match(reply, span.start, span.end)
    asked = set(normalised(question).split())
    # After "the Nile or the Amazon?", the repeated words are the answer.
    if restatement and "or" not in asked and set(normalised(restatement[1]).split()) <= asked:
        return Span(restatement.end(), span.end)
    return None


def _choice_in(reply: str, span: Span, choices: Mapping[str, str]) -> Found | None:
    lines = [
        _trimmed(reply, Span(*line.span()))
        for line in re.compile(r"\S.*").finditer(reply, span.start, span.end)
    ]
    named = [_choice_opening(reply, line, choices) for line in lines]
    if len({found.answer for found in named if found}) > 1:
        return None  # it goes through the choices
    if found := named[0] or named[-1]:
        return found
    return _only_choice_mentioned(reply, span, choices)


def _choice_opening(reply: str, line: Span, choices: Mapping[str, str]) -> Found | None:
    """The choice that the line is, or whose key opens it."""
    said = reply[line.start : line.end]
    if said.upper() in choices:
        return Found(choices[said.upper()], line)
    if choice := _choice_with_text(said, choices, exactly=True):
        return Found(choice, line)
    key = _KEY.match(said)
    if key and (choice := choices.get(key[1].upper())):
        rest = said[key.end() :]
        by_text = _choice_with_text(rest.lstrip(".):]* "), choices)
        second_key = _SECOND_KEY.match(rest)
        # "A dog" opens with an article, and "2 hours" with a quantity.
        if _AFTER_A_KEY.match(rest) or (by_text == choice and key[1] != "a"):
            if by_text not in (None, choice) or (second_key and second_key[1] in choices):
                return None
            if by_text is None and re.match(r"\W*is (?:not|wrong|incorrect)\b", rest):
                return None
            return Found(choice, Span(line.start + key.start(1), line.start + key.end(1)))
    choice = _choice_with_text(said, choices)
    return Found(choice, line) if choice else None


def _choice_with_text(
    said: str, choices: Mapping[str, str], *, exactly: bool = False
) -> str | None:
    spellings = [_unwrapped, lambda text: _unwrapped(text).casefold()]
    for spelling in spellings if exactly else [*spellings, normalised]:
        wanted = spelling(said)
        matching = {choice for choice in choices.values() if spelling(choice) == wanted}
        if len(matching) == 1:
            return matching.pop()
    return None


def _unwrapped(text: str) -> str:
    return text.lstrip(_WRAPPING).rstrip(_WRAPPING + ".!,;")


def _only_choice_mentioned(reply: str, span: Span, choices: Mapping[str, str]) -> Found | None:
    """As in "It is iron", but not in "It is not iron", nor in a long text."""
    mentions = []
    for key, choice in choices.items():
        # A choice that is known only by its letter could be an article.
        if choice != key and (text := _unwrapped(choice)):
            words = re.compile(rf"(?<![\w.-]){re.escape(text)}(?![\w+#]|[.,]\d)", re.IGNORECASE)
            if match := words.search(reply, span.start, span.end):
                mentions.append(Found(choice, Span(*match.span())))
    if len(mentions) != 1:
        return None
    (found,) = mentions
    around = f"{reply[span.start : found.span.start]} {reply[found.span.end : span.end]}"
    keys_around = set(re.findall(r"\b([A-Z]|\d+)(?:[.):,]| or\b| and\b)", around)) & choices.keys()
    names_another = any(choices[key] != found.answer for key in keys_around)
    is_long = len(around.split()) > _MOST_WORDS_AROUND_A_CHOICE
    if names_another or is_long or _NEGATION.search(around):
        return None
    # In "It is B. wood" the model decided at B, and the text follows almost for certain.
    before = _KEY_BEFORE_ITS_TEXT.search(reply, span.start, found.span.start)
    if before and choices.get(before[1]) == found.answer:
        return Found(found.answer, Span(*before.span(1)))
    return found
