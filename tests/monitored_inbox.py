"""The monitor's command in a test, and what it should have counted."""

import json

import pandas as pd

from metasense.cli import main
from metasense.monitoring.ledger import open_ledger


class Monitor:
    """`metasense monitor` on a folder of its own."""

    def __init__(self, folder, capsys):
        self.inbox, self.state, self._capsys = folder / "inbox", folder / "state", capsys
        self.inbox.mkdir(parents=True)

    def __call__(self, files, *flags, status=0):
        for name, rows in files.items():
            rows.to_csv(self.inbox / f"{name}.csv", index=False)
        words = ["monitor", self.inbox, "--state", self.state, "--json", *flags]
        assert main(list(map(str, words))) == status
        printed, self.log = self._capsys.readouterr()
        result = json.loads(printed)
        self.kinds = [event["kind"] for event in result["events"]]
        self.said = " ".join(event["message"] for event in result["events"])
        return result

    def forget_output(self):
        """What was printed since the last run."""
        return "".join(self._capsys.readouterr())

    def grades(self):
        with open_ledger(self.state) as ledger:
            histories = json.loads(ledger.state("watch"))["histories"]
        return {name: history["correct"] for name, history in histories.items()}


def grades_in(*tables):
    return pd.concat(tables).groupby("expert")["correct"].agg(list).to_dict()
