"""`metasense score` with a context: speed, precision, long sources, and the flag for a cut answer.

The shipped head has seen these responses, so only the differences between readings mean anything.
The `grounding` stage measures its accuracy.
"""

import resource
import time

import numpy as np

from metasense.datasets.ragtruth import read_ragtruth
from metasense.scoring import Scorer
from metasense.scoring.flags import looks_cut
from metasense.stats.auroc import auroc

N_SOURCES = 18
N_IN_FP32 = 6
PADDED_CHARACTERS = 13_000


def scored(scorer, sources, contexts):
    """The confidences, the flags, and the CPU seconds for each response."""
    rows = [
        {"question": source.question, "context": context, "response": response.text}
        for source, context in zip(sources, contexts, strict=True)
        for response in source.responses
    ]
    scorer.score([{"context": "Load the reader.", "response": "Done."}])
    start = time.process_time()
    scores = scorer.score(rows)
    seconds = (time.process_time() - start) / len(rows)
    return np.array([s.confidence for s in scores]), [s.flags for s in scores], seconds


def among_others(source, everything, rng):
    """Its context at a random place among other sources' of the same task."""
    others = [s.context for s in everything if s.task == source.task and s.name != source.name]
    passages = []
    while len("".join(passages)) + len(source.context) < PADDED_CHARACTERS:
        passages.append(others[rng.integers(len(others))])
    passages.insert(rng.integers(len(passages) + 1), source.context)
    return passages


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main():
    rng, everything = np.random.default_rng(0), read_ragtruth(450, seed=0)
    texts = [response.text for source in everything for response in source.responses]
    cut = [" ".join(words[: len(words) * 2 // 3]) for words in (t.split(" ") for t in texts)]
    print(f"answer_cut: {sum(map(looks_cut, texts))} of {len(texts)} as written, ", end="")
    print(f"{np.mean([looks_cut(text) for text in cut]):.1%} when cut at two thirds")

    sources = read_ragtruth(N_SOURCES, seed=0)
    contexts = [source.context for source in sources]
    correct = np.array([not r.unsupported for source in sources for r in source.responses])
    scorer = Scorer(device="cpu", precision="bf16")
    alone, _, seconds = scored(scorer, sources, contexts)
    print(f"{len(alone)} responses in bf16: {seconds:.2f} s each, {peak_gb():.2f} GB", flush=True)

    padded = [among_others(source, everything, rng) for source in sources]
    among, flags, seconds = scored(scorer, sources, padded)
    n_in_parts = sum("read_in_parts" in raised for raised in flags)
    print(f"Among others: {seconds:.2f} s each, {peak_gb():.2f} GB, {n_in_parts} read in parts")
    for name, confidence in (("alone", alone), ("among others", among)):
        means = f"{confidence[correct].mean():.2f} and {confidence[~correct].mean():.2f}"
        print(f"  {name}: AUROC {auroc(confidence, correct):.3f}, mean confidences {means}")

    scorer = Scorer(device="cpu", precision="fp32")
    exact, _, seconds = scored(scorer, sources[:N_IN_FP32], contexts[:N_IN_FP32])
    gaps = np.abs(exact - alone[: len(exact)])
    print(f"{len(exact)} in fp32: {seconds:.2f} s each, ", end="")
    print(f"off bf16 by {gaps.mean():.4f} on average and {gaps.max():.4f} at most")


if __name__ == "__main__":
    main()
