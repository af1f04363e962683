"""Fetches a small model of the Llama architecture, and writes it as GGUF for llama.cpp.

llama.cpp's own converter needs PyTorch, which is many times the size of the model.

Usage: convert_model.py MODEL OUT
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  # Importing it teaches NumPy the weights' type, bfloat16.
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file


def describe(writer: Any, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(head_size(config))
    writer.add_rope_freq_base(config["rope_theta"])


def head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def add_tokenizer(writer: Any, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for token in tokenizer["added_tokens"]:
        if token["special"]:
            kinds[token["id"]] = gguf.TokenType.CONTROL

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    size = head_size(config)

    for name, weights in load_file(folder / "model.safetensors").items():
        # Rotary embedding pairs a head's rows. The source keeps the pairs' halves apart, and llama.cpp
        # wants each pair side by side.
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            pairs = [row + half for row in range(size // 2) for half in (0, size // 2)]
            weights = weights[[head + row for head in range(0, len(weights), size) for row in pairs]]

        precision = "float32" if weights.ndim == 1 else "float16"
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights.astype(precision))


def main() -> None:
    model, out = sys.argv[1:]
    folder = Path(snapshot_download(model, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))
    config = json.loads((folder / "config.json").read_text())

    writer = gguf.GGUFWriter(out, arch="llama")
    describe(writer, config)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
