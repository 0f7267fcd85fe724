"""Usage: convert.py FILE

Downloads Hugging Face's SmolLM2-135M-Instruct (Apache 2.0) and saves it as GGUF, for llama-server.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import numpy.typing as npt
from huggingface_hub import hf_hub_download
from safetensors import deserialize

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def add_shape(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    for add, key in [
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ]:
        add(config[key])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def rotary_order(rows: int, head_size: int) -> npt.NDArray[np.intp]:
    """Transformers rotates row i of a head with row i + half; llama.cpp wants them adjacent."""
    head, row = np.divmod(np.arange(rows), head_size)
    return head * head_size + row // 2 + row % 2 * (head_size // 2)


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, int]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in deserialize((folder / "model.safetensors").read_bytes()):
        weights = np.frombuffer(stored["data"], ml_dtypes.bfloat16).reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[rotary_order(len(weights), head_size)]
        is_matrix = weights.ndim == 2
        writer.add_tensor(
            names[name.removesuffix(".weight")] + ".weight",
            weights.astype(np.float16 if is_matrix else np.float32),
        )


def convert(output: Path) -> None:
    (folder,) = {Path(hf_hub_download(REPOSITORY, name)).parent for name in FILES}
    config = json.loads((folder / "config.json").read_bytes())
    draft = output.with_suffix(".part")
    writer = gguf.GGUFWriter(draft, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(output)


if __name__ == "__main__":
    convert(Path(sys.argv[1]))
