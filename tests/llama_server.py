"""SmolLM2 behind llama.cpp's own server. Run this file to serve it: python llama_server.py PORT"""

import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import gguf
from safetensors.torch import load_file

from metasense.hub import model_folder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(folder, target):
    """conda-forge's llama.cpp has no converter. This one is for SmolLM2 alone."""
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in load_file(folder / "model.safetensors").items():
        weights = tensor.float().numpy()  # that build is several times slower on fp16
        if n_heads := heads.get(name.split(".")[-2]):
            # Rotary embeddings pair a head's two halves in transformers, and neighbours here.
            halves = weights.reshape(n_heads, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    writer.add_add_bos_token(False)


@contextmanager
def llama_server(folder, port=None):
    """Yields its URL."""
    write_gguf(model_folder(MODEL), weights := folder / "smollm2.gguf")
    with socket.create_server(("127.0.0.1", port or 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--model", weights, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--threads", "1", "--ctx-size", "1024", "--parallel", "2"]
    log = folder / "llama-server.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_ready(port):
                assert server.poll() is None, log.read_text(errors="replace")
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        llama_server(Path(scratch), int(sys.argv[1])) as url,
    ):
        print(f"{MODEL} is at {url}", flush=True)
        while True:
            time.sleep(60)
