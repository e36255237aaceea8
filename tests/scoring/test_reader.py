import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from metasense.errors import MetasenseError
from metasense.scoring import reader as reading
from metasense.scoring.reader import Reader

from tiny_models import CPU, save_language_model

SOURCE = "The cat eats figs. " * 8


@pytest.mark.parametrize("model_type", ["llama", "mistral", "qwen2"])
def test_the_features_are_those_of_the_models_own_attention(model_type, tmp_path):
    shape = {"num_hidden_layers": 5, "max_position_embeddings": 4096}
    folder = save_language_model(model_type, tmp_path, **shape)
    # The second response is one phrase, and must not see the first.
    _, phrases = Reader(folder, CPU).read("", SOURCE, ["Dogs bark, loudly.", "cat eats"]).responses

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    parts = ["Task: Use only this source:\n\n", SOURCE, "\n\nResponse:\n", "cat eats"]
    before, source, after, response = (tokenizer(part).input_ids for part in parts)
    model = transformers.AutoModel.from_pretrained(folder, attn_implementation="eager")
    with torch.no_grad():
        output = model(torch.tensor([before + source + after + response]), output_attentions=True)
    weights = torch.cat(output.attentions[:4], dim=1)[0, :, -len(response) :]
    on_source = weights[:, :, len(before) : len(before) + len(source)]
    is_same = torch.tensor(response)[:, None] == torch.tensor(source)
    expected = [
        on_source.sum(-1).log(),
        weights[:, :, -len(response) :].sum(-1).clamp(min=1e-6).log(),
        on_source.amax(-1).log(),
        (on_source * is_same).sum(-1).clamp(min=1e-6).sqrt(),
    ]
    assert phrases.attention[0] == pytest.approx(torch.cat(expected).mean(-1).numpy(), abs=0.01)


class LargestTensor(TorchDispatchMode):
    size = 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


def test_memory_grows_linearly_with_the_source(reader):
    sizes = []
    for repeats in (2, 8):
        with LargestTensor() as largest:
            reader.read("", SOURCE * repeats, ["The cat eats."])
        sizes.append(largest.size)
    # A square would grow about 13 times.
    assert sizes[0] < sizes[1] < 5 * sizes[0]


@pytest.mark.parametrize("length", [1, 192, 2304, 2305, 4416, 4417, 50_000])
def test_the_parts_of_a_source_hold_all_of_it(length):
    parts = list(reading._parts(list(range(length))))
    assert set().union(*parts) == set(range(length))
    assert max(map(len, parts)) <= reading.SOURCE_PART
    assert (len(parts) == 1) == (length <= reading.SOURCE_PART)


def test_a_response_keeps_the_part_that_is_like_it(reader, monkeypatch):
    monkeypatch.setattr(reading, "SOURCE_PART", 400)
    filler, fact = "0123456789" * 60, "Zebras hum quietly"
    for source in (filler + fact, fact + filler):
        read = reader.read("", source, [fact])
        assert read.n_parts > 1
        # In the first layer, only an equal token has a cosine of 1.
        assert read.responses[0].similarity[0, 0] == pytest.approx(1, abs=0.01)
    assert reader.read("", filler, [fact]).responses[0].similarity[0, 0] < 0.9


def test_a_long_response_is_read_to_its_end_in_several_passes(reader, monkeypatch):
    responses = ["The cat eats. " * 50, "Dogs bark."]
    whole = reader.read("", SOURCE, responses).responses
    monkeypatch.setattr(reading, "_RESPONSE_TOKENS_IN_A_PASS", 512)
    apart = reader.read("", SOURCE, responses).responses
    assert len(whole[0].states) == 50
    assert np.abs(whole[0].states[-1]).sum() > 0
    for first, second in zip(whole, apart, strict=True):
        assert first.states == pytest.approx(second.states, abs=0.01)


@pytest.mark.parametrize(("model_type", "cause"), [("gemma2", "is a gemma2"), ("llama", "2048")])
def test_a_model_with_other_or_short_attention_is_refused(model_type, cause, tmp_path):
    with pytest.raises(MetasenseError, match=cause):
        Reader(save_language_model(model_type, tmp_path), CPU)
