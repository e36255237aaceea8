from pathlib import Path

from metasense.experts import Expert, ExpertAnswer


class Rule(Expert):
    limit = 0.0

    def __init__(self):
        self.sure = float(Path(__file__).with_name("sure.txt").read_text())

    def fit(self, examples, labels, classes):
        self.limit = sum(example.content["spend"] for example in examples) / len(examples)

    def answer(self, items):
        gaps = [item.content["spend"] - self.limit for item in items]
        return [
            ExpertAnswer("yes" if gap < 0 else "no", min(self.sure, 0.5 + abs(gap) / 50))
            for gap in gaps
        ]

    def save(self, folder):
        (folder / "limit").write_text(str(self.limit))

    def load(self, folder):
        self.limit = float((folder / "limit").read_text())
