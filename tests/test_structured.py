"""Programs, JSON values and tool calls: finding them in a reply, and comparing them."""

import json
import random

import pytest

from tiebreak.answers.code import code_blocks, find_program, program_coverage, program_key, program_similarity
from tiebreak.answers.structured import NO_JSON, calls_key, calls_similarity, find_calls, find_json, json_key

ADD = "def add(a, b):\n    return a + b"
QUERY = "SELECT name FROM singer\nWHERE age < 30"
SCHEMA = {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}, "unit": {"default": "C"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
ARGUMENTS = '{"city": "Paris", "days": 3}'
CALL = f'{{"name": "weather", "arguments": {ARGUMENTS}}}'


@pytest.mark.parametrize(
    "wrapping",
    [
        "{}",
        "Here is the code:\n\n{}\n\nHope this helps!",
        "Sure: ```\n{}```",
        "~~~~code title=a\n{}\n~~~~\nDone.",
        "```code\r\n{}\r\n```",
        "```\n{}",
        "{}\n```\nThat is all of it.",
        "<pre><code>{}</code></pre>",
        "```bash\npip install x\n```\n```\n{}\n```\nIt prints:\n```output\n3\n```",
    ],
)
@pytest.mark.parametrize("source", [ADD, QUERY, "int n = 0;\n  if (a) {\n    n++;\n  }\n  return n;"])
def test_a_program_is_found_however_it_is_wrapped(wrapping, source):
    assert find_program(wrapping.format(source)) == source


@pytest.mark.parametrize(
    "source",
    [
        "WITH a AS (SELECT 1)\n\nSELECT * FROM a;",
        'SELECT "first name", age FROM t;',
        "select name from singer;",
        "func add(a, b int) int {\n\treturn a + b\n}",
        "const add = (a, b) => a + b;",
        "def f():\n    nonlocal one, two\n    global some more\n    return 1",
    ],
)
def test_bare_code_ends_where_talk_begins(source):
    assert find_program(f"This will do it:\n{source}\nThat gives what you asked for.") == source


def test_the_final_program_keeps_its_helpers_and_drops_drafts_and_examples():
    helper, draft = "def one():\n    return 1", ADD.replace("+", "-")
    reply = "".join(f"```python\n{block}\n```\n" for block in (helper, draft, ADD, "print(add(1, 2))"))
    assert find_program(reply) == f"{helper}\n\n{ADD}"
    assert [block.source for block in code_blocks('```py\nx = "```"\n```')] == ['x = "```"']


@pytest.mark.parametrize(
    "text",
    [
        "Select one from the list.",
        "Update your browser and try again.",
        "x = 3\ny = x + 4\nSo y is 7.",
        "We have\n\\begin{align}\nx &= \\frac{\n1}{2}\n\\end{align}",
        "return the parcel to the shop within a week",
        "return item",
        "pass",
        "import tariffs",
        "Select text from the menu",
        "Drop table manners",
        "Roses are red;\nViolets are blue;",
        '```json\n{"a": 1}\n```',
    ],
)
def test_prose_and_mathematics_are_not_programs(text):
    assert find_program(text) is None


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        (ADD, 'def add(a,b):\n\t"""Adds."""\n\treturn (a+b)  # sum', True),
        ("x = 1\n    return x", "    x = 1\n    return x", True),
        ("if (a) { return 1; } // one", "/* one */\nif(a){\n  return 1;\n}", True),
        (QUERY, "select name -- who\nfrom singer where age<30;", True),
        (ADD, ADD.replace("+", "-"), False),
        ("return a // 2", "return a // 3", False),
        ("for x in y:\n    a()\n    b()", "for x in y:\n    a()\nb()", False),
        ('puts("a // b");', 'puts("a // c");', False),
        ("#define N 1\nint a;", "#define N 2\nint a;", False),
        ("return a++ + b;", "return a + ++b;", False),
        ("SELECT a FROM t WHERE b = 'X'", "SELECT a FROM t WHERE b = 'x'", False),
    ],
)
def test_programs_compare_as_code(a, b, same):
    assert (program_key(a) == program_key(b)) is same
    assert program_similarity(a, b) == 1 or not same


def test_a_renamed_program_is_more_alike_than_another_and_a_stub_covers_little():
    renamed, other = "def add(x, y):\n    return x + y", "def add(a, b):\n    while b:\n        print(a)"
    assert 1 > program_similarity(ADD, renamed) > program_similarity(ADD, other)
    assert program_coverage(ADD, "return a") > 2 * program_coverage("return a", ADD)


def random_value(rng, depth=3):
    if depth == 0:
        return rng.choice([rng.randint(-9, 9), rng.random(), None, True, rng.choice(["", 'a "b" }', "é\n]", "```"])])
    items = [random_value(rng, rng.randrange(depth)) for _ in range(rng.randint(1, 3))]
    return items if rng.random() < 0.3 else {f"k{n}": item for n, item in enumerate(items)}


def respelled(value, rng):
    if isinstance(value, dict):
        return {name: respelled(value[name], rng) for name in rng.sample(list(value), len(value))}
    if isinstance(value, list):
        return [respelled(item, rng) for item in value]
    return float(value) if type(value) is int else value


def test_reformatting_json_keeps_its_key_and_changing_a_value_changes_it():
    rng = random.Random(0)
    for _ in range(300):
        value = {"value": random_value(rng), "n": 1}
        written = json.dumps(respelled(value, rng), indent=rng.choice([None, 2]), ensure_ascii=rng.random() < 0.5)
        wrapping = rng.choice(
            ["{}", "```json\n{}\n```", "As in [1], it is {}. Enjoy!", "On [0, 1):\n{}\n\nDone.", "```js\n{}\n```"]
        )
        assert json_key(find_json(wrapping.format(written))) == json_key(value)
        assert json_key(value | {"n": rng.choice([True, "1", 1.5, [1]])}) != json_key(value)


@pytest.mark.parametrize("text", ["x is in [0, 2] here", "So \\frac{1}{2}.", '{"a": {"b": 1}, "c": ', "[" * 5000])
def test_brackets_alone_are_not_json(text):
    assert find_json(text) is NO_JSON


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"I will look.\n<tool_call>\n{CALL}\n</tool_call>",
        f"[TOOL_CALLS] [{CALL}]",
        f"[TOOL_CALLS]weather[ARGS]{ARGUMENTS}",
        f'<|python_tag|>{{"name": "weather", "parameters": {ARGUMENTS}}}',
        f"<function=weather>{ARGUMENTS}</function>",
        "<tool_call>\n<function=weather>\n<parameter=city>\nParis\n</parameter>\n<parameter=days>\n3\n</parameter>",
        "<tool_call>weather\n<arg_key>city</arg_key><arg_value>Paris</arg_value>\n<arg_key>days</arg_key><arg_value>3"
        "</arg_value></tool_call>",
        f"<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        f"Thought: I must look.\nAction: weather\nAction Input: {ARGUMENTS}",
        "[weather(days=3.0, city='Paris', unit='C')]",
        '```tool_code\nweather("Paris", 3)\n```',
    ],
)
def test_a_call_in_the_text_equals_the_same_call_in_tool_calls(text):
    given = [{"id": "7", "type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}]
    assert calls_key(find_calls(text, None, TOOLS)) == calls_key(find_calls("", given, TOOLS)) != ""


def test_calls_compare_in_any_order_and_only_a_default_may_be_left_out():
    def calls(*arguments):
        return find_calls("", [{"name": "weather", "input": given} for given in arguments], TOOLS)

    paris, rome = {"city": "Paris"}, {"city": "Rome"}
    assert calls_key(calls(paris, rome)) == calls_key(calls(rome | {"unit": "C"}, paris))
    assert len({calls_key(c) for c in (calls(paris), calls(paris, paris), calls(paris | {"unit": "F"}))}) == 3
    assert 1 > calls_similarity(calls(paris), calls({"city": "paris"})) > calls_similarity(calls(paris), calls(rome))
    assert find_calls('{"name": "Ann"}', None, TOOLS) == find_calls("print(1)", None, TOOLS) == ()


def test_no_part_of_a_run_of_values_or_steps_is_lost():
    assert find_json('Like {"a": 0}:\n```jsonl\n{"a": 1}\n{"a": 2}\n```') == [{"a": 1}, {"a": 2}]
    assert find_json('First {"a": 1}, but no: {"a": 2}') == {"a": 2}
    assert find_program("```sh\ncd app\n```\nThen:\n```sh\nmake\n```") == "cd app\n\nmake"
