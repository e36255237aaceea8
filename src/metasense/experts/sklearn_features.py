"""Turn rows and texts into the numbers that a bare scikit-learn classifier takes."""

from typing import Any

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

from metasense.datasets.probe_draws import FEWEST_OF_A_CLASS
from metasense.datasets.table_roles import is_free_text

_MOST_CATEGORIES = 50
_MOST_TERMS = 50_000
_DENSE_TEXT_FEATURES = 100


def with_preprocessing(classifier: Any, inputs: list[str] | pd.DataFrame) -> Any:
    """A pipeline that gives probabilities. One that the user built gets no further steps."""
    is_bare = not isinstance(classifier, Pipeline)
    takes = get_tags(classifier).input_tags
    if not hasattr(classifier, "predict_proba"):
        classifier = CalibratedClassifierCV(classifier, cv=FEWEST_OF_A_CLASS, ensemble=False)
    if not is_bare:
        return classifier
    if isinstance(inputs, list):
        return make_pipeline(*_text_steps(inputs, sparse=takes.sparse), classifier)
    numbers = list(inputs.select_dtypes("number"))
    texts = [name for name in inputs if name not in numbers and is_free_text(inputs[name])]
    categories = [name for name in inputs if name not in numbers + texts]
    scaler = MinMaxScaler(clip=True) if takes.positive_only else StandardScaler()
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    encoder = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES)
    parts: list[tuple[str, Any, Any]] = [
        ("numbers", make_pipeline(imputer, scaler), numbers),
        ("categories", make_pipeline(_filler(), encoder), categories),
    ]
    for place, name in enumerate(texts):
        steps = _text_steps(inputs[name].dropna().tolist(), sparse=takes.sparse)
        flatten = FunctionTransformer(first_column)
        parts.append((f"text{place}", make_pipeline(_filler(), flatten, *steps), [name]))
    columns = ColumnTransformer(parts, sparse_threshold=0.3 if takes.sparse else 0)
    return make_pipeline(columns, classifier)


def first_column(table: Any) -> Any:
    """Saved estimators refer to this function by its name."""
    return table[:, 0]


def _filler() -> SimpleImputer:
    return SimpleImputer(strategy="constant", fill_value="", keep_empty_features=True)


def _text_steps(texts: list[str], *, sparse: bool) -> list[Any]:
    """Words and their pairs, or runs of characters in a script that puts no spaces between."""
    n_words = sum(len(text.split()) for text in texts)
    has_spaces = sum(map(len, texts)) < 15 * n_words
    tf_idf = TfidfVectorizer(
        analyzer="word" if has_spaces else "char",
        ngram_range=(1, 2),
        sublinear_tf=True,
        max_features=_MOST_TERMS,
    )
    if sparse:
        return [tf_idf]
    n_terms = len(set().union(*map(tf_idf.build_analyzer(), texts)))
    return [tf_idf, TruncatedSVD(min(_DENSE_TEXT_FEATURES, n_terms), random_state=0)]
