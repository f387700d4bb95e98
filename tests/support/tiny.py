"""Tiny random models of each family, with a byte-level tokenizer."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
    "<|turn|>{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|turn|>{% endif %}"
)
SHAPE = {
    "vocab_size": 259, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 16, "max_position_embeddings": 2048, "initializer_range": 0.1,
    "bos_token_id": 256, "eos_token_id": 257, "pad_token_id": None,
}  # fmt: skip
DELTA_NET = {
    "layer_types": ["linear_attention", "full_attention"], "linear_key_head_dim": 16, "linear_value_head_dim": 16,
    "linear_num_key_heads": 2, "linear_num_value_heads": 4,
}  # fmt: skip
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64}
FAMILIES = {
    "llama": ("llama", {}),
    "qwen3": ("qwen3", {}),
    "sliding": ("mistral", {"sliding_window": 40}),
    "mixed-windows": ("gemma3_text", {"sliding_window": 40, "layer_types": ["sliding_attention", "full_attention"]}),
    "soft-capped": ("gemma2", {"sliding_window": 40, "final_logit_softcapping": 2.0}),
    "scaled-logits": ("granitemoe", {"num_local_experts": 4, "num_experts_per_tok": 2, "logits_scaling": 3.0}),
    "experts": ("qwen3_moe", EXPERTS),
    "delta-net": ("qwen3_5_text", DELTA_NET),
    "delta-net-experts": ("qwen3_5_moe_text", DELTA_NET | EXPERTS | {"shared_expert_intermediate_size": 64}),
    "delta-net-next": ("qwen3_next", DELTA_NET | EXPERTS | {"shared_expert_intermediate_size": 64}),
    "short-convolutions": ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    "sinks": ("gpt_oss", {"num_local_experts": 4, "num_experts_per_tok": 2, "sliding_window": 40}),
    "mamba": ("mamba", {"state_size": 8}),
    "learned-positions": ("gpt2", {}),
    "short": ("llama", {"max_position_embeddings": 64}),
    "encoder": ("bert", {"max_position_embeddings": 48, "pad_token_id": 0}),
}
VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
QWEN_VISION = {"hidden_size": 16, "intermediate_size": 16, "depth": 2, "num_heads": 2, "out_hidden_size": 64}
WRAPPERS = {
    "mistral3": ({"model_type": "mistral"}, VISION | {"model_type": "pixtral"}),
    "qwen3_vl": ({}, QWEN_VISION),
    "qwen3_5": (DELTA_NET, QWEN_VISION),
}


def tokenizer(template=TEMPLATE, special=()):
    """It has no pad token, and adds a BOS of its own beside the template's."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(["<|bos|>", "<|end|>", "<|turn|>", *special])
    core.post_processor = processors.TemplateProcessing(single="<|bos|> $A", special_tokens=[("<|bos|>", 256)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<|bos|>", eos_token="<|end|>", chat_template=template
    )


def save_tiny(family, folder):
    if not folder.exists():
        torch.manual_seed(0)
        if family in WRAPPERS:
            text, vision = WRAPPERS[family]
            config = transformers.AutoConfig.for_model(family, text_config=SHAPE | text, vision_config=dict(vision))
            builder = transformers.AutoModelForImageTextToText
        else:
            kind, settings = FAMILIES[family]
            config = transformers.AutoConfig.for_model(kind, **SHAPE | settings)
            builder = transformers.AutoModel if family == "encoder" else transformers.AutoModelForCausalLM
        builder.from_config(config).save_pretrained(folder)
        tokenizer().save_pretrained(folder)
    return str(folder)


def save_classifier(family, folder, template=TEMPLATE, **options):
    kind, settings = FAMILIES[family]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **SHAPE | settings | {"num_labels": 1} | options)
    transformers.AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer(template).save_pretrained(folder)
    return str(folder)


def save_adapter(base, folder, seed, builder=transformers.AutoModelForCausalLM, **options):
    """Whatever the adapter trains is moved from where it starts, as training would move it."""
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(seed)
    settings = {"r": 4, "lora_alpha": 16, "target_modules": ["q_proj", "down_proj"], "init_lora_weights": False}
    network = get_peft_model(builder.from_pretrained(base), LoraConfig(**settings | options))
    for name, weight in network.named_parameters():
        if weight.requires_grad and "lora_A" not in name and "lora_B" not in name:
            weight.data += 0.1 * torch.randn_like(weight)
    network.save_pretrained(folder)
    return str(folder)
