"""Downloads the tests' small Llama-architecture model, and writes it as a Q8_0 GGUF file.

Usage: `python convert_model.py OUTPUT_PATH`, with the packages in `converter-requirements.txt`.
llama.cpp's own converter needs PyTorch, which is a much larger download than the model.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

MODEL_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
HEADER_SIZE_BYTES = 8  # Of the integer that starts a safetensors file.


def iter_tensors(path):
    """Yield the name and the float32 values of each bfloat16 tensor in a safetensors file."""
    content = np.memmap(path, mode="r")
    data_offset = HEADER_SIZE_BYTES + int.from_bytes(content[:HEADER_SIZE_BYTES], "little")
    entries = json.loads(content[HEADER_SIZE_BYTES:data_offset].tobytes())
    entries.pop("__metadata__", None)
    for name, entry in entries.items():
        assert entry["dtype"] == "BF16", f"{name} has the type {entry['dtype']}"
        start, end = entry["data_offsets"]
        high_bits = content[data_offset + start : data_offset + end].view(np.uint16)
        yield name, (high_bits.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def add_hyperparameters(writer, config):
    head_count = config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(head_count)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // head_count)
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, model_directory):
    tokenizer = json.loads((model_directory / "tokenizer.json").read_bytes())
    ids_by_token = tokenizer["model"]["vocab"]
    control_tokens = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids_by_token, key=ids_by_token.get)
    control, normal = gguf.TokenType.CONTROL, gguf.TokenType.NORMAL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([control if token in control_tokens else normal for token in tokens])
    gguf.SpecialVocab(model_directory, load_merges=True).add_to_gguf(writer)


def add_tensors(writer, model_directory, config):
    name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, tensor in iter_tensors(model_directory / "model.safetensors"):
        values = tensor
        if head_count := head_counts.get(name.split(".")[-2]):
            # llama.cpp's rotary embedding pairs adjacent rows, not the two halves of a head.
            halves = tensor.reshape(head_count, 2, -1, tensor.shape[1])
            values = halves.swapaxes(1, 2).reshape(tensor.shape)
        value_type = gguf.GGMLQuantizationType["Q8_0" if values.ndim == 2 else "F32"]
        gguf_name = name_map.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(gguf_name, gguf.quantize(values, value_type), raw_dtype=value_type)


def convert_model(output_path):
    patterns = ["*.json", "*.txt", "model.safetensors"]
    model_directory = Path(snapshot_download(MODEL_NAME, allow_patterns=patterns))
    config = json.loads((model_directory / "config.json").read_bytes())
    partial_path = output_path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial_path, "llama", use_temp_file=True)
    add_hyperparameters(writer, config)
    add_tokenizer(writer, model_directory)
    add_tensors(writer, model_directory, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial_path.replace(output_path)


if __name__ == "__main__":
    convert_model(Path(sys.argv[1]))
