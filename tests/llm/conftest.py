import pytest

from metasense.llm.base_model import load_base_model
from metasense.llm.packing import tokenize

from tiny_models import CPU, LANGUAGE_MODELS, QUESTIONS, save_language_model


@pytest.fixture(scope="session", params=LANGUAGE_MODELS.values())
def architecture(request, tmp_path_factory):
    """The folder of each of the paper's architectures in turn."""
    return save_language_model(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return save_language_model("llama", tmp_path_factory.mktemp("llama"))


@pytest.fixture
def load():
    def model_and_questions(name, hardware=CPU):
        model, tokenizer = load_base_model(name, hardware, 128)
        return model, tokenize(QUESTIONS, tokenizer, 128)

    return model_and_questions
