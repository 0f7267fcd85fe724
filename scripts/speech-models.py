"""Usage: speech-models.py FOLDER

Downloads a voice for Piper, and converts OpenAI's smallest Whisper to the format of whisper.cpp.
"""

import json
import struct
import sys
import urllib.request
from pathlib import Path

import numpy
import safetensors.numpy

VOICE = "rhasspy/piper-voices/resolve/main/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
WHISPER = "openai/whisper-tiny/resolve/main"
MAGIC = 0x67676D6C
HEADER = [
    "vocab_size",
    "max_source_positions",
    "d_model",
    "encoder_attention_heads",
    "encoder_layers",
    "max_target_positions",
    "d_model",
    "decoder_attention_heads",
    "decoder_layers",
    "num_mel_bins",
]
# From the tensors' names in Transformers to OpenAI's, in this order.
RENAMED = {
    "model.": "",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
}


def download(path: str) -> bytes:
    with urllib.request.urlopen(f"https://huggingface.co/{path}", timeout=300) as response:
        return bytes(response.read())


def integers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def vocabulary() -> bytes:
    # GPT-2's tokens are text, with a letter from U+0100 on for each byte that cannot be printed.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable}
    byte_of |= {chr(256 + index): byte for index, byte in enumerate(others)}
    ids = json.loads(download(f"{WHISPER}/vocab.json"))
    tokens = [bytes(byte_of[letter] for letter in token) for token in sorted(ids, key=ids.get)]
    return integers(len(tokens)) + b"".join(integers(len(token)) + token for token in tokens)


def tensors() -> bytes:
    parts = []
    for name, values in safetensors.numpy.load(download(f"{WHISPER}/model.safetensors")).items():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        is_half = values.ndim > 1 and "positional" not in name
        if "conv" in name and name.endswith("bias"):
            values = values.reshape(-1, 1)
        head = integers(values.ndim, len(name), is_half, *reversed(values.shape))
        parts += [head, name.encode(), values.astype("<f2" if is_half else "<f4").tobytes()]
    return b"".join(parts)


def whisper() -> bytes:
    config = json.loads(download(f"{WHISPER}/config.json"))
    filters = json.loads(download(f"{WHISPER}/preprocessor_config.json"))["mel_filters"]
    filters = numpy.array(filters, dtype="<f4")
    head = integers(MAGIC, *(config[key] for key in HEADER), 1, *filters.shape)
    return head + bytes(filters.tobytes()) + vocabulary() + tensors()


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
(folder / "voice.onnx").write_bytes(download(VOICE))
(folder / "voice.onnx.json").write_bytes(download(f"{VOICE}.json"))
(folder / "whisper-tiny.bin").write_bytes(whisper())
