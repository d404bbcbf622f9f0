"""Turns a SmolLM2 checkpoint into the GGUF file that llama.cpp loads, with numpy alone."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from gguf import GGMLQuantizationType, GGUFWriter
    from numpy.typing import NDArray

CHECKPOINT_FILES = ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors")
# Quantizing makes several copies of its input, so a matrix goes through in pieces.
ROWS_AT_ONCE = 128


def convert(checkpoint: Path, target: Path, quantization: str, advance: Callable[[int], object]) -> None:
    """Write `target` from the files in `checkpoint`. `advance` is told how many bytes of weights each step read."""
    import gguf

    config = _read_json(checkpoint / "config.json")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": config["num_key_value_heads"]}
    with contextlib.closing(gguf.GGUFWriter(target, "llama", use_temp_file=True)) as writer:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_architecture(writer, config)
        _add_tokenizer(writer, checkpoint, config)
        for published_name, weights in _read_tensors(checkpoint / "model.safetensors"):
            name = names.get_name(published_name, try_suffixes=(".weight",))
            if name is None:
                raise ValueError(f"{published_name} is not a tensor of a Llama model")
            if head_count := heads.get(name.split(".")[-2]):
                weights = _interleave_rotary_halves(weights, head_count)
            kind = gguf.GGMLQuantizationType[_storage(name, weights.ndim, quantization)]
            writer.add_tensor(name, _quantize(weights, kind), raw_dtype=kind)
            advance(weights.nbytes)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _add_architecture(writer: "GGUFWriter", config: dict[str, Any]) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _add_tokenizer(writer: "GGUFWriter", checkpoint: Path, config: dict[str, Any]) -> None:
    from gguf import TokenType

    tokenizer = _read_json(checkpoint / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([TokenType.CONTROL if token in special else TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read_json(checkpoint / "tokenizer_config.json")["chat_template"])


def _read_tensors(path: Path) -> Iterator[tuple[str, "NDArray[np.uint16]"]]:
    """Each tensor of a safetensors file, as the raw bits of its bfloat16 values, which numpy has no type for."""
    import numpy as np

    with path.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        index.pop("__metadata__", None)
        data_start = file.tell()
        for name, entry in index.items():
            if entry["dtype"] != "BF16":
                raise ValueError(f"{name} is stored as {entry['dtype']}, not BF16")
            start, end = entry["data_offsets"]
            file.seek(data_start + start)
            yield name, np.frombuffer(file.read(end - start), dtype="<u2").reshape(entry["shape"])


def _interleave_rotary_halves(weights: "NDArray[np.uint16]", heads: int) -> "NDArray[np.uint16]":
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _storage(name: str, dimensions: int, quantization: str) -> str:
    if dimensions == 1:
        return "F32"
    # The embeddings are also the output layer, where four bits cost the most.
    return "Q8_0" if name == "token_embd.weight" else quantization


def _quantize(bits: "NDArray[np.uint16]", kind: "GGMLQuantizationType") -> "NDArray[Any]":
    import numpy as np
    from gguf import quantize

    pieces = (bits[row : row + ROWS_AT_ONCE] for row in range(0, len(bits), ROWS_AT_ONCE))
    # A bfloat16 is the upper half of a float32.
    return np.concatenate([quantize((piece.astype(np.uint32) << 16).view(np.float32), kind) for piece in pieces])


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())
