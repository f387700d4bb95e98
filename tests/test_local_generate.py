"""Local replies: thinking, tools and limits. A tiny model is made to say a given text."""

import json

import pytest
import torch
import transformers
from support.tiny import SHAPE, tokenizer

from tiebreak.models import open_model
from tiebreak.models.protocol import Decoding, NoLogOdds

TURNS = (
    "{% if tools %}Tools: {{ tools | tojson }}{% endif %}"
    "{% for m in messages if m.role in ('system', 'user', 'assistant', 'tool') %}<|turn|>{{ m.role }}: {{ m.content }}"
    "{% for call in m.tool_calls or () %}{{ call.function.arguments.city }}{% endfor %}<|end|>{% endfor %}<|turn|>"
)
SWITCH = TURNS + "<think>\n{% if enable_thinking is false %}</think>\n\n{% endif %}"
ALWAYS = TURNS + "<think>\n"
CHANNELS = "<|start|>system<|message|>Reasoning: {{ reasoning_effort or 'medium' }} {# <|channel|> #}" + TURNS
SPECIAL = ["<|start|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|call|>", "[THINK]", "[/THINK]", "<|stop|>"]
CHAT = [{"role": "user", "content": "Weather?"}]
PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "forecast", "parameters": PARAMETERS}}]


@pytest.fixture
def saying(tmp_path):
    def make(template, text, options=""):
        words = tokenizer(template, SPECIAL)
        words.eos_token = "<|stop|>"
        shape = SHAPE | {"vocab_size": len(words), "eos_token_id": words.eos_token_id, "num_hidden_layers": 1}
        transformers.LlamaForCausalLM(transformers.LlamaConfig(**shape)).save_pretrained(tmp_path)
        words.save_pretrained(tmp_path)
        model, script = open_model(f"{tmp_path}{options}"), words.encode(text + "<|stop|>", add_special_tokens=False)
        model.seen = []

        def speak(_, arguments, inputs, output):
            if inputs["cache"] is None:
                model.seen.append(words.decode(arguments[0][0]))
                model.said = iter(script)
            output.logits[..., next(model.said)] = 100

        model.engine().network.register_forward_hook(speak, with_kwargs=True)
        return model

    return make


def reply_of(model, chat=CHAT, tools=None, **decoding):
    return model.generate([chat], Decoding(**{"max_tokens": 400} | decoding), [0], [{"tools": tools}])[0]


def test_thinking_is_a_setting(saying):
    model = saying(SWITCH, "Clouds.\n</think>\n\nRain.")
    reply = reply_of(model, thinking="on")
    assert (reply.reasoning, reply.text, reply.finish_reason, reply.left_out) == ("Clouds.", "Rain.", "stop", ())
    reply_of(model)
    assert model.seen[0].endswith("<think>\n") and model.seen[1].endswith("</think>\n\n")


def test_a_models_own_setting_comes_first(saying):
    model = saying(SWITCH, "Rain.", ",thinking=on")
    reply_of(model, thinking="off")
    assert model.seen[0].endswith("<think>\n")
    with pytest.raises(NoLogOdds):
        model.log_odds([CHAT])


def test_a_reply_cut_off_while_thinking_has_no_text(saying):
    reply = reply_of(saying(ALWAYS, "The answer is 7, or not.</think>8"), max_tokens=15)
    assert (reply.reasoning, reply.text, reply.finish_reason) == ("The answer is 7", "", "length")
    assert reply.left_out == ("thinking",)


@pytest.mark.parametrize(
    ("template", "text"),
    [
        (TURNS, "[THINK]Clouds.[/THINK]Rain."),
        (CHANNELS, "<|channel|>analysis<|message|>Clouds.<|end|><|start|>assistant<|channel|>final<|message|>Rain."),
    ],
)
def test_special_tokens_part_reasoning_from_the_reply(saying, template, text):
    reply = reply_of(saying(template, text), thinking="high")
    assert (reply.reasoning, reply.text) == ("Clouds.", "Rain.")


def test_a_model_with_channels_answers_at_once_unless_it_is_to_think(saying):
    model = saying(CHANNELS, "Rain.")
    assert reply_of(model).text == "Rain."
    reply_of(model, thinking="low")
    assert model.seen[0].endswith("<|turn|><|channel|>final<|message|>")
    assert model.seen[1].endswith("<|turn|>") and "Reasoning: low" in model.seen[1]


def test_a_plain_reply_is_kept_to_the_byte(saying):
    text = " analysis: <s>no</s> {} \n"
    reply = reply_of(saying(TURNS, text), tools=TOOLS)
    assert (reply.text, reply.reasoning, reply.tool_calls) == (text, None, None)


@pytest.mark.parametrize(
    ("template", "said", "text"),
    [
        (
            TURNS,
            'Wait.\n<tool_call>\n{"name": "forecast", "arguments": {"city": "7", "days": 2}}\n</tool_call>',
            "Wait.",
        ),
        (TURNS, '{"name": "forecast", "parameters": {"city": "7", "days": 2}}', ""),
        (
            TURNS,
            "<tool_call>\n<function=forecast>\n<parameter=city>\n7\n</parameter>\n<parameter=days>\n2\n</parameter>\n"
            "</function>\n</tool_call>",
            "",
        ),
        (
            CHANNELS,
            "<|channel|>analysis<|message|>Look.<|end|><|start|>assistant<|channel|>commentary to=functions.forecast "
            '<|constrain|>json<|message|>{"city": "7", "days": 2}',
            "",
        ),
    ],
)
def test_tools_are_offered_and_calls_are_read(saying, template, said, text):
    model = saying(template, said)
    assert model.takes(["tools", "response_format"]) == {"tools"}
    reply = reply_of(model, tools=TOOLS)
    assert '"forecast"' in model.seen[0]
    ((call,),) = [reply.tool_calls]
    assert (reply.text, reply.finish_reason, call["function"]["name"]) == (text, "tool_calls", "forecast")
    assert json.loads(call["function"]["arguments"]) == {"city": "7", "days": 2}


def test_messages_in_openais_shape_reach_the_template(saying, tiny):
    call = {"id": "1", "type": "function", "function": {"name": "forecast", "arguments": '{"city": "Oslo"}'}}
    chat = [
        {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
    ]
    model = saying(TURNS, "Rain.")
    reply_of(model, chat)
    assert model.seen == ["<|turn|>system: Be brief.<|end|><|turn|>assistant: Oslo<|end|><|turn|>"]
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]
    assert "only text" in reply_of(model, image).detail
    assert open_model(tiny("llama")).takes(["tools"]) == set()


def test_the_default_limit_shrinks_to_the_context_and_the_users_does_not(tiny):
    model = open_model(f"{tiny('learned-positions')},context=40")
    chats = [[{"role": "user", "content": "x" * length}] for length in (30, 20)]
    for reply in model.generate(chats, Decoding(), [0, 0]):
        assert (reply.prompt_tokens + reply.completion_tokens, reply.finish_reason) == (40, "length")
    refused, allowed = model.generate(chats, Decoding(max_tokens=10), [0, 0])
    assert (refused.reason, allowed.completion_tokens) == ("too_long", 10)


def test_log_probabilities_are_the_models_own(tiny):
    model = open_model(f"{tiny('llama')},precision=float32")
    reply = reply_of(model, max_tokens=3, logprobs=True)
    network = transformers.AutoModelForCausalLM.from_pretrained(tiny("llama"))
    prompt = torch.from_numpy(model.encoder.prompts([CHAT])[0])[None]
    steps = network.generate(prompt, max_new_tokens=3, output_logits=True, return_dict_in_generate=True).logits
    assert reply.logprobs == pytest.approx([step.log_softmax(-1).max().item() for step in steps], abs=1e-4)
