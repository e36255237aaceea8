"""`metasense score`"""

import logging
from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from metasense.cli.outputs import check_outputs
from metasense.endpoints.trial_file import check_trial_file, write_trial_file
from metasense.errors import MetasenseError
from metasense.files import keep_copy, strict_json
from metasense.llm.response_score import Score
from metasense.report.tabular import printable
from metasense.scoring.flags import MEANINGS
from metasense.scoring.response_file import FileRow, count_grades, read_responses, trial_table
from metasense.scoring.rows import row_from
from metasense.scoring.scorer import Scorer
from metasense.trials.formats.text import as_utf8

_OPTIONS = ("head", "reader", "model", "adapter", "method", "device", "precision")
_FLAGS_OF_ONE_RESPONSE = ("response", "question", "system", "context", "context_file")
log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    rows = _rows_of_file(arguments) if arguments.file else [_row_of_flags(arguments)]
    if arguments.out:
        check_trial_file(Path(arguments.out), source=None)
        inputs = [arguments.file] if arguments.file else arguments.context_file
        check_outputs([Path(arguments.out)], inputs)

    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    scores = Scorer(**options).score([given.row for given in rows], progress=True)

    if arguments.out:
        _write(trial_table(rows, scores, arguments.expert), Path(arguments.out))
    if arguments.json:
        print(strict_json([asdict(score) for score in scores]))
    elif not arguments.out:
        for number, (given, score) in enumerate(zip(rows, scores, strict=True), 1):
            print(_described(given.item or str(number), score))
    for flag, count in Counter(flag for score in scores for flag in score.flags).items():
        log.warning("%s is on %d of %d responses. %s", flag, count, len(scores), MEANINGS[flag])


def _rows_of_file(arguments: Namespace) -> list[FileRow]:
    for name in _FLAGS_OF_ONE_RESPONSE:
        if getattr(arguments, name):
            flag = name.replace("_", "-")
            raise MetasenseError(
                f"--{flag} is for one response, without a file. To name a file's column, use "
                "--column ROLE=NAME."
            )
    return read_responses(Path(arguments.file), dict(arguments.column), arguments.encoding)


def _row_of_flags(arguments: Namespace) -> FileRow:
    if arguments.response is None:
        raise MetasenseError("Name a file of responses, or give one with --response.")
    passages = list(arguments.context)
    for path in map(Path, arguments.context_file):
        content = path.read_bytes()
        if not content.strip():
            raise MetasenseError(f"{path} is empty.")
        if content.startswith((b"%PDF", b"PK\3\4")):
            raise MetasenseError(f"{path} is a document or an archive. Save it as plain text.")
        passages.append(as_utf8(content, path, arguments.encoding).decode())
    given = {name: getattr(arguments, name) for name in ("response", "question", "system")}
    try:
        return FileRow(row_from(given | ({"context": passages} if passages else {})))
    except ValueError as error:
        raise MetasenseError("--response needs a --question or a --context.") from error


def _write(trials: pd.DataFrame, out: Path) -> None:
    """The user may have graded the rows of an earlier table, in that very file."""
    if out.exists() and count_grades(out) > trials["correct"].count():
        log.warning("The earlier %s has more grades, and is kept as %s.", out, keep_copy(out))
    write_trial_file(trials, out)
    log.info("Wrote %d trials to %s.", len(trials), out)


def _described(name: str, score: Score) -> str:
    flags = f" ({', '.join(score.flags)})" if score.flags else ""
    lines = [f"{printable(name)}: confidence {score.confidence:.2f}{flags}"]
    for span in score.spans:
        lines.append(f"  {span.start}-{span.end}, doubt {span.doubt:.2f}: {printable(span.text)}")
    return "\n".join(lines)
