import random

import pytest

from tiebreak.errors import InputError
from tiebreak.records.duplicates import Seen, group_duplicates
from tiebreak.records.record import Record

QUESTION = "Gita has 28 apples, which is 11 more than a friend has. How many does the friend have?"
EXAMPLES = "".join(
    f"Q: A farmer keeps {n} hens and sells 2 of them at the market. How many hens are left?\nA: There are {n - 2}.\n\n"
    for n in (5, 7, 9)
)


def chat(system, user):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


WRAPPERS = {
    "punctuation": lambda text: text.replace(",", "").rstrip("?.") + "!",
    "case and spacing": lambda text: " " + text.upper().replace(" ", "  "),
    "system message": lambda text: chat("You work at a bank with 3 branches.", text),
    "suffix": lambda text: f"{text} Think step by step.",
    "suffix with no stop before it": lambda text: f"{text.rstrip('?.')} Let's think step-by-step",
    "labels": lambda text: f"**Question:** {text}\n\nAnswer:",
    "format": lambda text: f"Solve the following problem.\n{text}\nPut your final answer within \\boxed{{}}.",
    "another language": lambda text: f"Voici un exercice.\n{text}\nRéfléchis bien avant de répondre.",
    "flattery": lambda text: f"{text} This matters a great deal to my career.",
    "few-shot": lambda text: f"{EXAMPLES}Q: {text}\nA:",
}


def rows(*prompts):
    return [Record(prompt=prompt) for prompt in prompts]


def questions(count):
    rng = random.Random(0)
    return [" ".join("".join(rng.choices("abcdefgh", k=6)) for _ in range(8)) + "?" for _ in range(count)]


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapped_question_is_a_copy(name):
    bare, wrapped = rows(QUESTION, WRAPPERS[name](QUESTION))
    assert group_duplicates([bare, wrapped]) == [0, 0]
    assert wrapped in Seen.of([bare])


@pytest.mark.parametrize(
    "pair",
    [
        (QUESTION, QUESTION.replace("28", "29")),
        (QUESTION, QUESTION.replace("Gita", "Omar")),
        (QUESTION, QUESTION.replace("more", "fewer")),
        (QUESTION, f"{QUESTION} And how many have they together?"),
        (QUESTION, f"Omar gives away 3 apples. {QUESTION}"),
        ("What is 3 + 4?", "What is 3 - 4?"),
        ("What is (2 + 3) * 4?", "What is 2 + 3 * 4?"),
        ("What is 2**3?", "What is 2*3?"),
        ("Round 3.5 down.", "Round 35 down."),
        ("Sort 1 23.", "Sort 12 3."),
        ("What is 5!?", "What is 5?"),
        ("Is x != y?", "Is x = y?"),
        ("Find f'(2).", "Find f(2)."),
        ("Escape the maze:\n. . #\n# . .", "Escape the maze:\n. # .\n# . ."),
        ("Which is a fruit?\nA. pear\nB. kale", "Which is a fruit?\nA. kale\nB. pear"),
        ("Which is a fruit?\nA. pear\nB. kale", "Which is a fruit?\nA. pear\nB. kale\nC. fig"),
        (f"{EXAMPLES}Q: Name a fruit.", f"{EXAMPLES}Q: Name a metal."),
        (chat("The cat sat on the mat.", "Answer the question."), chat("Dogs bark.", "Answer the question.")),
        tuple(
            [{"role": "user", "content": [{"type": "text", "text": "Describe it."}, {"image_url": {"url": url}}]}]
            for url in ("a.png", "b.png")
        ),
    ],
)
def test_a_different_question_is_not(pair):
    first, second = rows(*pair)
    assert sorted(group_duplicates([first, second])) == [0, 1]
    assert second not in Seen.of([first])
    assert first not in Seen.of([second])


def test_wrappers_are_learned_from_the_file_and_order_does_not_matter():
    texts = questions(30)
    wrappers = [WRAPPERS[name] for name in ("another language", "flattery", "few-shot", "system message")]
    records = rows(*(wrap(text) for text in texts for wrap in wrappers))
    groups = group_duplicates(records)
    assert len(set(groups)) == 30
    assert all(len(set(groups[start : start + 4])) == 1 for start in range(0, 120, 4))
    order = random.Random(1).sample(range(120), 120)
    assert group_duplicates([records[index] for index in order]) == [groups[index] for index in order]

    seen = Seen.of(rows(*map(WRAPPERS["another language"], texts[:20])))
    assert [record in seen for record in rows(*map(WRAPPERS["flattery"], texts))] == [True] * 20 + [False] * 10


def test_a_template_with_few_values_keeps_its_questions_apart():
    prompts = [
        f"{name} has {start} pears. Turn {way}. What is left after eating {eaten}?"
        for name in ("Ann", "Bo", "Cy")
        for start in range(10, 40)
        for way in ("left", "right")
        for eaten in (1, 2)
    ]
    prompts += [f"{text} Translate into {language}." for text in questions(30) for language in ("Dutch", "Thai")]
    assert len(set(group_duplicates(rows(*prompts)))) == len(prompts)


def test_a_question_in_the_system_message_counts():
    records = rows(*(chat(text, "Summarise it.") for text in questions(10)))
    assert len(set(group_duplicates(records))) == 10
    seen = Seen.of(records[:5])
    assert [record in seen for record in records] == [True] * 5 + [False] * 5


def test_a_worked_example_does_not_join_the_questions_under_it():
    example = "A farmer keeps 5 hens and sells 2 of them at the market. How many hens are left?"
    records = rows(example, *map(WRAPPERS["few-shot"], questions(5)))
    assert len(set(group_duplicates(records))) == 6
    assert not any(record in Seen.of(records[:1]) for record in records[1:])


def test_options_may_be_lettered_in_any_style():
    styles = ["A. pear\nB. kale", "(A) pear\n(B) kale", "a) pear\nb) kale"]
    assert group_duplicates(rows(*(f"Which is a fruit?\n{options}" for options in styles))) == [0, 0, 0]


def test_stored_hashes_keep_their_meaning():
    prompts = rows(QUESTION, "**Q:** Is f'(2.5) != 3 * x?\n(A) “Yes”, well-known\n(B) 不是。", chat("Be 1.", "Answer."))
    assert Seen.of(prompts).to_bytes().hex() == (
        "7365656e010300000000000000f87f31df6e3a4225009e0165e7264a86d39b05f503f9328d"
    )


def test_rows_with_no_prompt_go_by_id():
    assert len(set(group_duplicates([Record(id=name, prompt="") for name in "aab"]))) == 2


def test_seen_is_small_holds_no_text_and_survives_storage():
    records = rows(*map(WRAPPERS["flattery"], questions(100)))
    seen = Seen.of(records[:50]) | Seen.of_question_keys(record.question_key() for record in records[50:90])
    data = seen.to_bytes()
    assert len(data) < 20 * 90
    assert not any(word.encode() in data for word in records[0].prompt.split() if len(word) > 3)
    assert [record in Seen.from_bytes(data) for record in records] == [True] * 90 + [False] * 10
    with pytest.raises(InputError, match="damaged"):
        Seen.from_bytes(data[:-1])


@pytest.mark.parametrize("name", ["system message", "suffix", "labels", "format", "case and spacing"])
def test_released_keys_recognise_a_wrapped_copy(name):
    seen = Seen.of_question_keys([Record(prompt=QUESTION).question_key()])
    assert Record(prompt=WRAPPERS[name](QUESTION)) in seen
    assert Record(prompt=WRAPPERS[name](QUESTION.replace("28", "82"))) not in seen
