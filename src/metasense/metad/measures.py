"""Measures of metacognition that assume no model.

Counts have shape (tables, right or wrong, rising ratings).
"""

import numpy as np
from scipy.special import rel_entr

from metasense.metad.type1 import Floats


@np.errstate(invalid="ignore")
def type2_auroc(counts: Floats) -> Floats:
    """The chance that a right answer is rated above a wrong one. A tie counts half."""
    right, wrong = counts[:, 0], counts[:, 1]
    wins = (right * (wrong.cumsum(axis=1) - wrong / 2)).sum(axis=1)
    return wins / (right.sum(axis=1) * wrong.sum(axis=1))


@np.errstate(invalid="ignore")
def meta_i(counts: Floats) -> Floats:
    """The mutual information of outcome and rating, in bits, from the observed shares."""
    joint = counts / counts.sum(axis=(1, 2), keepdims=True)
    independent = joint.sum(axis=1, keepdims=True) * joint.sum(axis=2, keepdims=True)
    return rel_entr(joint, independent).sum(axis=(1, 2)) / np.log(2)
