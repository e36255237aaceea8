"""Recognise a choice that refers to other choices, such as "Both A and C", in English."""

import re

# A choice's letter or number, as in A, (b), c. or 2.
_KEY = r"\(?\b[a-j1-9]\b[.)]?"
_JOIN = r"\s*(?:,\s*(?:and|n?or)\b|[,&+]|\b(?:and|n?or|but not)\b)\s*"
_SOME = r"(?:all|none|any|both|neither|either|each|one|two|three|some)"
_OTHERS = (
    r"(?:above|below|these|those|them|others?|previous|preceding|foregoing|following|listed|"
    r"options|choices|answers|alternatives|responses|statements)"
)
_CHOICES = r"(?:options?|choices?|answers?|alternatives?|responses?|statements?)"
_ARE_RIGHT = (
    r"(?:\s+(?:is|are))?(?:\s+(?:both|all))?\s+(?:correct|incorrect|true|false|right|wrong)"
)
_WHOLE_CHOICE = [
    rf"(?:{_SOME}(?: of)? |only |not )?{_KEY}(?:{_JOIN}{_KEY})+(?: only| above| both)?",
    r"(?:only \(?[a-j]\)?|\(?[a-j]\)? only)",
    rf"(?:all|none|both|neither|either)(?:{_ARE_RIGHT})?",
    rf"{_SOME}(?: of)?(?: the)? {_OTHERS}(?:{_ARE_RIGHT})?",
    r"(?:the )?(?:former|latter)",
]
_ANYWHERE = [
    rf"\b{_SOME}(?: of(?: the)?| the) (?:above|foregoing|preceding)\b",
    rf"^{_SOME}(?: of)?(?: the)?(?: {_OTHERS})? (?:options|choices|answers|alternatives)\b",
    rf"\b(?:both|neither|either) {_KEY}{_JOIN}{_KEY}",
    rf"{_KEY}{_JOIN}{_KEY}{_ARE_RIGHT}\b",
    rf"\b{_CHOICES} (?:\(?(?-i:[A-J1-9])\b|above|below)",
    rf"\b(?:first|second|third|last|previous|above)(?: two| three)? {_CHOICES}\b",
    r"\bsame as (?:above|(?-i:[A-J])\b)",
    r"(?<!\S)\([a-e]\)",
    # In any language: a few letters between two capitals that stand alone, as in "A und C".
    r"(?-i:(?<!\S)[A-J],? \w{1,4} [A-J](?!\w))",
]
_REFERENCE = re.compile(
    "|".join([*(rf"^{pattern}\.?$" for pattern in _WHOLE_CHOICE), *_ANYWHERE]), re.IGNORECASE
)


def refers_to_other_choices(choice: str) -> bool:
    """In doubt it says yes, since choices that keep their order lose no meaning."""
    return bool(_REFERENCE.search(" ".join(choice.split())))
