"""CPU time and peak memory of reading a million and ten million rows, beside pandas' readers."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

WRITE = """
import numpy as np, pandas as pd, pyarrow as pa, pyarrow.csv
rng, n = np.random.default_rng(0), {rows}
sure = rng.random(n)
frame = pd.DataFrame(dict(item=np.arange(n) // 10, confidence=sure, correct=rng.random(n) < sure))
frame["expert"] = pd.Categorical.from_codes(np.arange(n) % 10, [f"model{{k}}" for k in range(10)])
frame.to_parquet("t.parquet")
pyarrow.csv.write_csv(pa.Table.from_pandas(frame), "t.csv")
frame.to_json("t.jsonl", orient="records", lines=True)
"""
PEERS = {
    "csv": "read_csv('t.csv')",
    "parquet": "read_parquet('t.parquet')",
    "jsonl": "read_json('t.jsonl', lines=True, engine='pyarrow')",
}
OURS = "from metasense.metad import fit_trials; fit_trials('t.{}')"


def cost(code, folder):
    process = subprocess.Popen([sys.executable, "-c", code], cwd=folder)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return used.ru_utime + used.ru_stime, used.ru_maxrss / 1e6


def main():
    for rows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            cost(WRITE.format(rows=rows), Path(folder))
            for kind, peer in PEERS.items():
                seconds, gb = cost(OURS.format(kind), folder)
                ratio = seconds / cost(f"import pandas; pandas.{peer}", folder)[0]
                print(f"{rows:,} as {kind}: {seconds:.1f} s, {gb:.1f} GB, {ratio:.1f} times pandas")


if __name__ == "__main__":
    main()
