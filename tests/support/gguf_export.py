"""Writes a SmolLM2 checkpoint as GGUF, so that llama.cpp runs the same weights."""

import json

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def export(name, path, kind="F16"):
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
        AutoTokenizer.from_pretrained(name),
    )
    file = gguf.GGUFWriter(path, "llama")
    _describe(file, model.config)
    _vocabulary(file, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, model.config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        array = parameter.detach().numpy()
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves.
            array = array.reshape(-1, 2, model.config.head_dim // 2, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        stored = gguf.GGMLQuantizationType[kind if array.ndim == 2 else "F32"]
        file.add_tensor(names.get_name(key, [".weight"]), gguf.quants.quantize(array, stored), raw_dtype=stored)
    for write in (file.write_header_to_file, file.write_kv_data_to_file, file.write_tensors_to_file, file.close):
        write()
    return str(path)


def _describe(file, config):
    facts = {
        "block_count": config.num_hidden_layers,
        "context_length": config.max_position_embeddings,
        "embedding_length": config.hidden_size,
        "feed_forward_length": config.intermediate_size,
        "head_count": config.num_attention_heads,
        "head_count_kv": config.num_key_value_heads,
        "rope_freq_base": config.rope_parameters["rope_theta"],
        "layer_norm_rms_eps": config.rms_norm_eps,
    }
    for fact, value in facts.items():
        getattr(file, f"add_{fact}")(value)


def _vocabulary(file, tokenizer):
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    control = set(tokenizer.added_tokens_decoder)
    facts = {
        "tokenizer_model": "gpt2",
        "tokenizer_pre": "smollm",
        "token_list": tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))),
        "token_types": [
            gguf.TokenType.CONTROL if n in control else gguf.TokenType.NORMAL for n in range(len(tokenizer))
        ],
        "token_merges": [" ".join(pair) for pair in merges],
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "add_bos_token": False,
        "chat_template": tokenizer.chat_template,
    }
    for fact, value in facts.items():
        getattr(file, f"add_{fact}")(value)
