"""What a table's column names mean."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tiebreak.errors import InputError


def _compounds(firsts: str, seconds: str) -> str:
    return " ".join(f"{first}_{second}" for first in firsts.split() for second in seconds.split())


_GOLD = "gold golden gt ground_truth true correct expected reference ref ideal right target canonical"
_WRITTEN = "model llm generated predicted actual raw full ai assistant bot candidate system"
# In order of preference.
USUAL_NAMES = {
    role: names.split()
    for role, names in {
        "id": "id question_id qid task_id problem_id prompt_id item_id example_id custom_id doc_id session_id uid "
        "query_id instance_id unique_id",
        "prompt": "prompt question problem instruction query input messages question_text user_input user_prompt "
        "user_message user_query prompt_text input_text problem_statement inputs conversation conversations task",
        "input": "",
        "context": "context passage article document paragraph contexts",
        "system": "system_prompt system_message",
        "options": "options choices",
        "draft": "draft",
        "tools": "tools",
        "response_format": "response_format",
        "source": "source dataset benchmark",
        "domain": "domain category subject topic",
        "assessor": "assessor",
        "gold": "gold gold_answer reference reference_answer ground_truth target expected gt groundtruth truth "
        "ideal answer_key y_true gold_standard golds "
        + _compounds(
            _GOLD, "answer answers output response label solution text option choice letter translation summary"
        ),
        "tests": "tests test_list",
        "preamble": "preamble",
        "lineage": "lineage model model_name model_id llm models",
        "text": "response output completion model_output model_outputs model_response generation generated_text "
        "model_answer responses outputs completions generations reply candidate text prediction pred predict "
        "predicted predictions preds y_pred hypothesis hyp mt generated response_text output_text "
        + _compounds(_WRITTEN, "response output completion generation reply answer prediction solution code summary"),
        "reasoning": "reasoning reasoning_content thinking",
        "correct": "correct is_correct passed pass success exact_match label em correctness is_right",
        "quality": "quality rating stars human_rating human_score user_rating judge_rating overall_rating "
        "quality_score helpfulness mqm esa metric bleu sacrebleu chrf rouge rouge1 rouge2 rouge_1 rouge_2 rouge_l "
        "rougel meteor comet bleurt bertscore bert_score f1 token_f1",
        "finish_reason": "finish_reason stop_reason",
        "tool_calls": "tool_calls",
        "scores": "scores",
        "sample": "sample sample_index sample_idx sample_id epoch run attempt trial seed",
        "winner": "winner preference preferred better best better_response_id",
        "ignore": "",
    }.items()
}
USUAL_NAMES["quality"] += [f"{name}_score" for name in USUAL_NAMES["quality"]]
PROMPT_PARTS = ("system", "context", "input", "options")
CANDIDATE_ROLES = (
    "lineage",
    "text",
    "reasoning",
    "correct",
    "quality",
    "finish_reason",
    "tool_calls",
    "scores",
    "sample",
)
EITHER_ANSWER = ["answer", "answers", "final_answer", "solution"]
"""Names that are given to gold answers and to replies alike."""
MAY_BE_GOLD = ["output", "completion", "response"]
"""Replies, except that training data has its gold answers under them."""
INDEX = re.compile(r"unnamed(_\d+)*|index_level_\d+|level_0|")
"""What pandas calls the row numbers that it saved."""

_MODEL_WORD = re.compile(
    r"(chat)?gpt|o\d|claude|sonnet|opus|haiku|gemini|gemma|(code|tiny)?llama|qwen|qwq|mi[sx]tral|ministral|phi|deepseek|"
    r"r1|grok|command|cohere|kimi|glm|yi|olmo|falcon|vicuna|smollm|granite|nemotron|openai|anthropic|google|t5|bert|"
    r"zephyr|alpaca|wizardlm|hermes|tulu|pythia|bloom|mpt|dbrx|jamba|nova|titan|palm|bard|aya|internlm|baichuan|"
    r"minimax|ernie|doubao|codestral|starcoder|davinci|turbo|instruct|mini|flash|roberta|bart|nllb|deepl|"
    r"model|llm|system|agent|base|baseline|ours|expert|other|(fine)?tuned|finetune|ft|sft|dpo|rl|lora|adapter|"
    r"checkpoint|ckpt|student|teacher|small|large|v\d|\d+b"
)
# These say what a column is about even after a model's name.
_MEASURES = set(
    """answer label labels id ids index idx extracted parsed note notes comment comments explanation rationale name url
    path date time timestamp errors error status count tokens length len latency ms seconds duration cost price
    temperature confidence score rank rating votes winner prompt question input reason feedback judge judgment judgement
    verdict critique eval evaluation grade version config settings params type size""".split()
)
_FACTS = _MEASURES | set(
    f"""{_GOLD} answers solution final short long truth key uuid hash row no num number n unnamed remark remarks
    hint hints author annotator reviewer rater owner user link file image split level difficulty kind class tag tags
    created updated year language lang locale title description context metadata meta options choices option choice
    total vote majority group subset subcategory category task generation rubric criteria correctness""".split()
)
_KNOWN = {name for names in USUAL_NAMES.values() for name in names} | {*EITHER_ANSWER, "chosen", "rejected"}
_PER_MODEL = re.compile(r"(score|text|correct|quality)\..+")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`Model Name`, `modelName` and `model_name` are one name."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def names_a_model(name: str) -> bool:
    words = re.split(r"[\W_]+", name.lower())
    return any(_MODEL_WORD.fullmatch(word) or _MODEL_WORD.fullmatch(re.sub(r"\d.*", "", word)) for word in words)


def names_a_fact(name: str) -> bool:
    """Such as `notes`, `gt` or `llama_latency`: something about a question or an answer, and not an answer."""
    words = fold(name).split("_")
    if names_a_model(name):
        return words[-1] in _MEASURES or words[0] in _MEASURES or words[0] in ("best", "gold")
    return not words[0] or not _FACTS.isdisjoint(words)


def named(names: Iterable[str], usual: Iterable[str]) -> list[str]:
    """The columns that have one of the usual names, in the order of those."""
    folded = {fold(name): name for name in reversed(list(names))}
    return [folded[name] for name in dict.fromkeys(usual) if name in folded]


class Columns:
    """The user's own names, as `{field: column}`."""

    def __init__(self, mapping: Mapping[str, str] | None = None) -> None:
        self.mapping = dict(mapping or {})
        self.used: set[str] = set()
        for role in self.mapping:
            if role not in USUAL_NAMES and not _PER_MODEL.fullmatch(role):
                raise InputError(
                    f"--column {role}=…: no such field; use one of {', '.join(USUAL_NAMES)}, score.NAME, text.MODEL"
                )

    def is_known(self, name: str) -> bool:
        return len(name) < 200 and (fold(name) in _KNOWN or fold(name) in map(fold, self.mapping.values()))

    def name_a_question(self, names: Iterable[str]) -> bool:
        known = [name for name in names if self.is_known(name)]
        own = [fold(self.mapping[role]) for role in ("id", "prompt") if role in self.mapping]
        return bool(named(known, [*own, *USUAL_NAMES["id"], *USUAL_NAMES["prompt"], "chosen"]))

    def chosen(self, names: Iterable[str]) -> dict[str, str]:
        """The user's choices among these columns. `text=A,B` and `ignore=A,B` give `text.A`, `ignore.A` and so on."""
        roles: dict[str, str] = {}
        if not self.mapping:
            return roles
        spelt = {fold(name): name for name in names} | {name: name for name in names}
        for role, given in self.mapping.items():
            is_list = role in ("text", "ignore") and "," in given and given not in spelt
            found = [spelt.get(name) or spelt.get(fold(name)) for name in (given.split(",") if is_list else [given])]
            if all(found) or (role == "ignore" and any(found)):
                self.used.add(role)
                roles |= {f"{role}.{n}" if is_list or role == "ignore" else role: n for n in found if n}
        return roles

    def check_all_used(self) -> None:
        for role, name in self.mapping.items():
            if role not in self.used:
                raise InputError(f"--column {role}={name}: no input has a column called {name!r}; check its spelling")
