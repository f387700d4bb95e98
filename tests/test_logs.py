"""Other tools' logs. A label holds as it is read, and still after `grade`."""

import json
import sys

import pytest
from support import save

import tiebreak

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

STAMP = "2026-01-05T10-00-00.000000"


def labels(data):
    return [candidate.correct for record in data for candidate in record.candidates]


def generated(target, reply, **metrics):
    return {
        "doc_id": 0,
        "doc": {"question": "?"},
        "target": target,
        "resps": [[reply]],
        "metrics": [*metrics],
    } | metrics


def ranked(target, requests, likeliest, acc):
    arguments = {f"gen_args_{n}": {"arg_0": context, "arg_1": text} for n, (context, text) in enumerate(requests)}
    likelihoods = [[["-1" if n == likeliest else "-5", "False"]] for n in range(len(requests))]
    return generated(target, "", acc=acc) | {"arguments": arguments, "resps": likelihoods}


def unnamed(row):
    return {name: value for name, value in row.items() if name != "metrics"}


HARNESS = {
    "aliases": ([generated("['Bern', 'Berne']", " Berne", exact_match=1.0)], " Berne", ["Bern", "Berne"]),
    "tests": ([generated("assert f() == 1", "    return 1", **{"pass@1": 1.0})], "    return 1", None),
    "a placeholder": ([generated("0", "Hello", prompt_level_strict_acc=True, inst=[True])], "Hello", None),
    "a placeholder compared": ([generated("0", "Hello", exact_match=1)], "Hello", None),
    "format first": ([generated("4", "\\boxed{4}", exact_match=0, math_verify=1)], "\\boxed{4}", "4"),
    "old filters": ([unnamed(generated("#### 4", "4", exact_match=grade)) for grade in (0.0, 1.0)], "4", "#### 4"),
    "options": ([ranked("1", [("?", " A"), ("?", " B")], 1, 1.0)], "B", "B"),
    "numbers as options": ([ranked("1", [("?", " 1"), ("?", " 2")], 0, 1.0)], "1", "1"),
    "contexts": ([ranked("left.", [("So Al", " left."), ("So Bo", " left.")], 1, 1.0)], "Bo", None),
}


@pytest.mark.parametrize("name", HARNESS)
def test_a_harness_target_is_gold_only_if_it_is_an_answer(tmp_path, name):
    rows, text, gold = HARNESS[name]
    (record,) = tiebreak.read(save(tmp_path / f"samples_quiz_{STAMP}.jsonl", rows))
    assert (record.candidates[0].text, record.gold) == (text, gold)
    assert labels([record]) == labels(tiebreak.grade([record])) == [True]


def test_the_harnesss_output_folder(tmp_path):
    for model, shots, f1 in (("org/a", 0, 1.0), ("org/a", 5, 0.5), ("org/b", 0, 0.0)):
        (folder := tmp_path / model.replace("/", "__")).mkdir(exist_ok=True)
        results = {"results": {}, "versions": {}, "configs": {"quiz": {"num_fewshot": shots}}, "model_name": model}
        (folder / f"results_{STAMP}{shots}.json").write_text(json.dumps(results, indent=2))
        save(folder / f"samples_quiz_{STAMP}{shots}.jsonl", [generated("x", "x y", f1=f1)])
        save(folder / f"samples_lambada_{STAMP}{shots}.jsonl", [ranked(" end", [("The", " end")], 0, 1)])
    dataset = tiebreak.read(tmp_path)
    (record,) = dataset
    found = [(c.lineage, c.quality, c.correct) for c in record.candidates]
    assert found == [("org/a (num_fewshot=0)", 1, None), ("org/a (num_fewshot=5)", 0.5, None), ("org/b", 0, None)]
    assert any("lambada" in note and "left out" in note for note in dataset.notes)
    assert len(tiebreak.read(folder / f"samples_quiz_{STAMP}0.jsonl").files()) == 2


def sample(target, reply, value="C", scorer="mine", **more):
    output = {"choices": [{"message": {"content": reply}, "stop_reason": "stop"}]}
    return {"id": 1, "input": "?", "target": target, "output": output, "scores": {scorer: {"value": value}}} | more


def inspect_log(path, *samples, **config):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps({"eval": {"task": "t", "model": "m"}, "plan": {"config": config}}))
        for epoch, one in enumerate(samples):
            archive.writestr(f"samples/1_epoch_{epoch}.json", json.dumps(one))
    return path


INSPECT = {
    "yes": (sample("4", "4", "yes"), "4"),
    "a dictionary": (sample("4", "4", {"tone": 0, "correct": "True"}), "4"),
    "all of several": (sample(["C", "A"], "ANSWER: A,C", scorer="choice", choices=["2", "4", "5"]), "A, C"),
    "any of several": (sample(["Bern", "Berne"], "Bern", scorer="match"), ["Bern", "Berne"]),
    "model graded": (sample("Rain", "Rain, mostly, and snow", scorer="model_graded_qa"), None),
    "a rubric": (sample("Mentions rain", "It is wet."), None),
    "a long rubric": (sample("The reply must be polite, and must say that it rains.", "It rains, sir."), None),
}


@pytest.mark.parametrize("name", INSPECT)
def test_an_inspect_target_is_gold_only_if_it_is_an_answer(tmp_path, name):
    one, gold = INSPECT[name]
    (record,) = tiebreak.read(inspect_log(tmp_path / "log.eval", one))
    assert record.gold == gold
    assert labels([record]) == labels(tiebreak.grade([record])) == [True]


def test_inspect_runs_differ_by_their_settings_and_invalid_samples_are_left_out(tmp_path):
    thinking = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "4"}]
    events = [{"event": "model", "tools": [{"name": "add", "parameters": {}}]}]
    inspect_log(tmp_path / "1.eval", sample("4", thinking, events=events), temperature=0, max_connections=1)
    invalid = sample("4", "3", invalidation={"author": "x"})
    inspect_log(tmp_path / "2.eval", sample("4", "5", "I"), invalid, temperature=1, max_connections=2)
    (record,) = tiebreak.read(tmp_path)
    found = [(c.lineage, c.text, c.reasoning, c.correct) for c in record.candidates]
    assert found == [("m (temperature=0)", "4", "Hm.", True), ("m (temperature=1)", "5", None, False)]
    assert record.tools == [{"type": "function", "function": {"name": "add", "parameters": {}}}]


def test_partial_credit_is_wrong_and_half_as_good(tmp_path):
    (record,) = tiebreak.read(inspect_log(tmp_path / "log.eval", sample("4", "4"), sample("4", "4 or 5", "P")))
    assert [(c.correct, c.quality) for c in record.candidates] == [(True, 1), (False, 0.5)]


def test_an_evalplus_folder_is_a_lineage_for_each_run(tmp_path):
    for name in ("x_temp_0.0", "x_temp_0.0.raw", "y", "y.raw"):
        save(tmp_path / f"{name}.jsonl", [{"task_id": "T/0", "solution": name}])
    graded = {"solution": "def f(): return 1", "base_status": "pass", "plus_status": "fail"}
    (tmp_path / "x_temp_0.0_eval_results.json").write_text(json.dumps({"hash": "", "eval": {"T/0": [graded]}}))
    (record,) = tiebreak.read(tmp_path)
    found = [(c.lineage, c.text, c.correct) for c in record.candidates]
    assert found == [("x_temp_0.0", graded["solution"], False), ("y", "y", None)]


def test_a_batch_for_the_responses_api(tmp_path):
    body = {"instructions": "Be brief.", "input": [{"role": "user", "content": [{"type": "input_text", "text": "?"}]}]}
    body |= {"tools": [{"type": "function", "name": "f"}], "text": {"format": {"type": "json_schema", "name": "s"}}}
    save(tmp_path / "in.jsonl", [{"custom_id": "x", "body": body}])
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    output = [thought, {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}]
    save(tmp_path / "out.jsonl", [{"custom_id": "x", "response": {"body": {"model": "gpt", "output": output}}}])
    (record,) = tiebreak.read(tmp_path)
    assert record.prompt == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "?"}]
    assert record.tools == [{"type": "function", "function": {"name": "f"}}]
    assert record.response_format == {"type": "json_schema", "json_schema": {"name": "s"}}
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    assert (record.candidates[0].tool_calls, record.candidates[0].reasoning) == ([call], "Hm.")


def brief(*files):
    records = tiebreak.read(*files)
    return [(str(r.id), r.prompt, [(c.lineage, c.text, c.correct) for c in r.candidates]) for r in records]


def test_lm_eval(tmp_path):
    for stamp, model, grade in (("2025-01-01T00-00-00.1", "big", 1.0), ("2025-01-02T00-00-00.1", "small", 0.0)):
        (tmp_path / f"results_{stamp}.json").write_text(
            json.dumps({"results": {}, "configs": {}, "versions": {}, "model_name": model})
        )
        sample = {
            "doc_id": 7,
            "doc": {"question": "Sky?", "options": ["blue", "red"]},
            "target": "A",
            "resps": [[model]],
            "metrics": ["exact_match"],
        }
        filters = [{"filter": "strict-match", "exact_match": 0.0}, {"filter": "flexible-extract", "exact_match": grade}]
        save(tmp_path / f"samples_quiz_{stamp}.jsonl", [sample | part for part in filters])
    assert brief(tmp_path) == [("quiz/7", "Sky?\nA. blue\nB. red", [("big", "big", True), ("small", "small", False)])]
    assert not any(candidate.scores for record in tiebreak.read(tmp_path) for candidate in record.candidates)


def test_inspect(tmp_path):
    def sample(content, value):
        output = {"choices": [{"message": {"content": content}, "stop_reason": "max_tokens"}]}
        return {
            "id": 1,
            "input": "Sky?",
            "target": "blue",
            "output": output,
            "scores": {"match": {"value": value}},
            "attachments": {"k": "red"},
        }

    log = {
        "eval": {"task": "quiz", "model": "one"},
        "plan": {},
        "samples": [sample([{"type": "text", "text": "blue"}], "C")],
    }
    (tmp_path / "a.json").write_text(json.dumps(log, indent=1))
    with zipfile.ZipFile(tmp_path / "b.eval", "w") as archive:
        archive.writestr("header.json", json.dumps({"eval": {"task": "quiz", "model": "two"}, "plan": {}}))
        archive.writestr("samples/1_epoch_1.json", json.dumps(sample("attachment://k", "I")))
    assert brief(tmp_path) == [("quiz/1", "Sky?", [("one", "blue", True), ("two", "red", False)])]


def test_openai_batch(tmp_path):
    messages = [{"role": "user", "content": "Sky?"}]
    save(tmp_path / "in.jsonl", [{"custom_id": name, "body": {"messages": messages}} for name in "xy"])
    body = {"model": "gpt", "choices": [{"message": {"content": "blue"}, "finish_reason": "stop"}]}
    failure = {"custom_id": "y", "response": None, "error": {"message": "expired"}}
    save(tmp_path / "out.jsonl", [failure, {"custom_id": "x", "response": {"body": body}, "error": None}])
    assert brief(tmp_path) == [("x", messages, [("gpt", "blue", None)]), ("y", messages, [])]
    assert [pick.reason for pick in tiebreak.select(tmp_path)] == ["unanimous", "error"]


def test_evalplus(tmp_path):
    samples = save(
        tmp_path / "coder.jsonl", [{"task_id": "T/0", "completion": "  return 1", "passed": n == 0} for n in range(2)]
    )
    assert brief(samples) == [("T/0", "", [("coder", "  return 1", True), ("coder", "  return 1", False)])]
    problems = save(
        tmp_path / "problems.jsonl",
        [{"task_id": "T/0", "prompt": "def f():\n", "test": "def check(f): ...", "entry_point": "f"}],
    )
    (record,) = tiebreak.read(problems, samples)
    assert (record.preamble, record.tests.split()[-1]) == ("def f():\n", "check(f)")
