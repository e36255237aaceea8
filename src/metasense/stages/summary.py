"""Write the report, and print the headline results."""

import os
import shutil
from collections import defaultdict

from metasense.files import write_text
from metasense.pipeline import paths, summaries
from metasense.pipeline.headlines import headlines
from metasense.pipeline.html_report import write_run_report
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params import Params
from metasense.pipeline.stage_kinds import all_stages
from metasense.report import markdown
from metasense.tracking.store import ui_hint


def run(params: Params) -> Outcome:
    text = markdown.document(
        f"# {params.heading}",
        *_blocks(params),
        f"The report is {paths.REPORT}, and the full tables are beside it.",
    )
    write_text(paths.SUMMARY, text)
    write_run_report(params)
    # `make run` and the flow print it themselves, also when no stage had to run.
    if not os.environ.get("METASENSE_QUIET_SUMMARY"):
        print(f"\n{text}\n{ui_hint()}\n")
    # Every other stage is done, so any draft is one that a killed stage left behind.
    for draft in [*paths.DATA.glob(".*.*/"), *paths.DATA.glob("*/**/.*.*/")]:
        shutil.rmtree(draft, ignore_errors=True)
    return Outcome(
        {"profile": params.profile}, headlines(params), artifacts=[paths.SUMMARY, paths.REPORT]
    )


def _blocks(params: Params) -> list[str]:
    """The stages of one stream stand together."""
    blocks_of_key: dict[str, list[str]] = defaultdict(list)
    for stage in all_stages(params):
        if stage.kind.summary:
            write_blocks = getattr(summaries, stage.kind.summary)
            blocks_of_key[stage.key] += write_blocks(params, stage.key)
    return [block for blocks in blocks_of_key.values() for block in blocks]
