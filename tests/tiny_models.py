"""Real architectures, shrunk and with random weights, saved as their publishers save them."""

import numpy as np
import torch

from metasense.datasets.question import Question
from metasense.hardware import Hardware
from metasense.llm.settings import Limits
from metasense.selftest import random_models

CPU = Hardware(torch.device("cpu"))
LANGUAGE_MODELS = {
    "meta-llama/Meta-Llama-3-8B-Instruct": "llama",
    "microsoft/Phi-3-mini-4k-instruct": "phi3",
    "mistralai/Mistral-7B-Instruct-v0.3": "mistral",
    "google/gemma-7b": "gemma",
    "Qwen/Qwen2-7B": "qwen2",
}
LAYERS = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
VOCABULARY = random_models.VOCABULARY
byte_tokenizer = random_models.byte_tokenizer
QUESTIONS = [
    Question("a", "made", "Which is a fruit?", ["apple", "a long brick wall", "tin"], 0, "test"),
    Question("b", "made", "Is ice cold?", ["no", "yes"], 1, "test"),
    Question("c", "made", "What do bees make in summer?", ["oil", "milk", "honey", "x"], 2, "test"),
    Question("d", "made", "2 + 2?", ["4", "twenty-two"], 0, "test"),
]
FREE = [
    Question("e", "made", "What do bees make?", [], -1, "test", ["honey"]),
    Question("f", "made", "Which long river flows through Egypt?", [], -1, "test", ["Nile"]),
]
LIMITS = Limits(max_length=160, max_new_tokens=6, batch_size=4)


def pet_questions(count, split="train", seed=0):
    """The right choice is the animal, which a head can learn from the answer's states alone."""
    rng, questions = np.random.default_rng(seed), []
    for number in range(count):
        right = str(rng.choice(["cat", "cow", "crab"]))
        choices = [right, *map(str, rng.choice(["pen", "mud", "ink", "mist"], 2, replace=False))]
        rng.shuffle(choices)
        item, text = f"{split}{number}", f"Pet {seed}-{number}?"
        questions.append(Question(item, "pets", text, choices, choices.index(right), split))
    return questions


def save_language_model(model_type, folder, **settings):
    shape = LAYERS | {"num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.2}
    return random_models.save_language_model(model_type, folder, **shape | settings)
