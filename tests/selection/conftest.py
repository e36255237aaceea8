import pytest

from streams import classifier_trials


@pytest.fixture(scope="session")
def trials():
    return classifier_trials(600)
