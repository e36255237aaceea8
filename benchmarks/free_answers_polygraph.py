"""lm-polygraph's estimators, on the answers and samples that free_answers.py saved in a folder.

It needs lm-polygraph, and not metasense. The estimators are given our token statistics and our
clusters of meanings, in place of those that their own calculators would compute.
"""

import json
import sys
from pathlib import Path

import numpy as np
from lm_polygraph import estimators

ESTIMATORS = [
    estimators.MaximumSequenceProbability(),
    estimators.Perplexity(),
    estimators.MeanTokenEntropy(),
    estimators.MonteCarloSequenceEntropy(),
    estimators.MonteCarloNormalizedSequenceEntropy(),
    estimators.SemanticEntropy(),
    estimators.LexicalSimilarity(metric="rougeL"),
    estimators.DegMat(similarity_score="Jaccard_score"),
    estimators.EigValLaplacian(similarity_score="Jaccard_score"),
]


def statistics(records):
    """By lm-polygraph's names. A class is a cluster of meanings."""
    of_samples = [[sample["log_probs"] for sample in record["samples"]] for record in records]
    classes = [np.unique(record["clusters"][1:], return_inverse=True)[1] for record in records]
    members = [[np.flatnonzero(own == n).tolist() for n in range(own.max() + 1)] for own in classes]
    return {
        "greedy_log_likelihoods": [record["log_probs"] for record in records],
        "entropy": [record["entropies"] for record in records],
        "sample_texts": [[sample["text"] for sample in record["samples"]] for record in records],
        "sample_log_likelihoods": of_samples,
        "sample_log_probs": [[sum(sample) for sample in own] for own in of_samples],
        # Only their number is read.
        "sample_tokens": of_samples,
        "semantic_classes_entail": {
            "sample_to_class": {row: dict(enumerate(own)) for row, own in enumerate(classes)},
            "class_to_sample": dict(enumerate(members)),
        },
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    given = statistics(json.loads((folder / "answers.json").read_bytes()))
    found = {str(estimator): np.real(estimator(given)).tolist() for estimator in ESTIMATORS}
    (folder / "polygraph.json").write_text(json.dumps(found))
