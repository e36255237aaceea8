"""Reasons to distrust a response's confidence, beside those of `llm.flags`."""

import re

from metasense.llm import flags

EMPTY_CONTEXT = "empty_context"
READ_IN_PARTS = "read_in_parts"

MEANINGS = {
    flags.ANSWER_CUT: "They seem to be incomplete.",
    flags.EMPTY: "They have no word, and get a confidence of 0.",
    flags.FOREIGN_RESPONSE: "The head learned from its own model's answers, and these are others.",
    flags.INPUT_CUT: "The start of their question or conversation was not read.",
    flags.UNCALIBRATED: (
        "Their confidence is no probability, and can be high for a plain error. Grade about 50 in "
        "a table from --out, and run `metasense recalibrate`."
    ),
    flags.UNCHECKED_INPUT: flags.MEANINGS[flags.UNCHECKED_INPUT],
    flags.UNFAMILIAR_INPUT: flags.MEANINGS[flags.UNFAMILIAR_INPUT],
    EMPTY_CONTEXT: "No passage supports them, and they were judged by what a model knows.",
    READ_IN_PARTS: "Their context is long, which lowers the confidence a little.",
}

_LIST_ITEM_OR_FIELD = re.compile(r"\s*(?:[-*•|#>]|\d+[.)]\s)|.*:\s*\S+(?: \S+){0,4}$")
_NEEDS_MORE = re.compile(r"(?:[,;(\[=$]|\s(?:an?|the|and|or|but|of|with|because|its|their))$")
_CITATIONS_OR_ADDRESS = re.compile(r"(?:\s*\[[^\]]*\])+$|\S*(?:://|www\.|@)\S+$")
_SENTENCE_END = re.compile(r"[.!?]\s")
_WORDS_OF_A_SHORT_ANSWER = 20


def looks_cut(response: str) -> bool:
    """Whether it stops inside a sentence or a block of code. A short answer needs no full stop."""
    text = response.strip()
    if text.count("```") % 2:
        return True
    last_line = text.rpartition("\n")[2][-2000:]
    if _CITATIONS_OR_ADDRESS.search(last_line):
        return False
    if _NEEDS_MORE.search(last_line):
        return True
    if not last_line[-1:].isalnum() or _LIST_ITEM_OR_FIELD.match(last_line):
        return False
    return bool(_SENTENCE_END.search(last_line)) or len(text.split()) > _WORDS_OF_A_SHORT_ANSWER
