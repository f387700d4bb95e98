"""Which column becomes which field. A table is read rightly, or refused with the option that settles it."""

import json
import random

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import lines, save

import tiebreak
from tiebreak import InputError


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(content, **columns):
    """Text is CSV with / between rows, a list is JSON Lines, and a dictionary is several files."""
    files = content if isinstance(content, dict) else {"t": content}
    paths = []
    for name, rows in files.items():
        paths.append(f"{name}.csv" if isinstance(rows, str) else f"{name}.jsonl")
        with open(paths[-1], "w", encoding="utf-8") as file:
            file.write(rows.replace(" / ", "\n") if isinstance(rows, str) else "\n".join(map(json.dumps, rows)))
    return tiebreak.read(*paths, columns=columns)


def each(make, **replies):
    return {model: [make(reply)] for model, reply in replies.items()}


def answers(record, *fields):
    return [tuple(getattr(c, name) for name in ("lineage", "text", *fields)) for c in record.candidates]


NINE_AND_SEVEN = {
    "pred beside answer": "question,answer,model,pred / 6x3?,18,a,9 / 6x3?,18,b,7",
    "a gold output": each(lambda r: {"instruction": "6x3?", "output": "18", "prediction": r}, a="9", b="7"),
    "a gold response": each(lambda r: {"instruction": "6x3?", "response": "18", "generated": r}, a="9", b="7"),
    "a gold label": each(lambda r: {"prompt": "6x3?", "predict": r, "label": "18"}, a="9", b="7"),
    "answer as the reply": "question,model,answer,ground_truth / 6x3?,a,9,18 / 6x3?,b,7,18",
    "solution as the reply": "question,answer,model,solution / 6x3?,18,a,9 / 6x3?,18,b,7",
    "an extracted answer": "question,model,response,answer,target / 6x3?,a,9,9,18 / 6x3?,b,7,7,18",
    "ids that number rows": "id,question,model,output,gt / 1,6x3?,a,9,18 / 2,6x3?,b,7,18",
    "templates": "question,prompt,model,response,gold / 6x3?,<s>6x3?,a,9,18 / 6x3?,[INST]6x3?,b,7,18",
    "methods": "question,method,response,gold / 6x3?,a,9,18 / 6x3?,b,7,18",
    "no column called prompt": "system,src,mt,ref / a,6x3?,9,18 / b,6x3?,7,18",
    "wide": "question,gt,a,b / 6x3?,18,9,7",
    "wide with suffixes": "question,final_answer,a_answer,b_answer / 6x3?,18,9,7",
    "wide with prefixes": "question,golden_answer,pred_a,pred_b / 6x3?,18,9,7",
    "wide with an index": "Unnamed: 0.1,Unnamed: 0,question,answer,a,b / 0,0,6x3?,18,9,7",
    "wide with facts": "question,answer,difficulty,a,a_latency,b,notes / 6x3?,18,3,9,0.2,7,hm",
    "wide numbers": [{"question": "6x3?", "answer": "18", "a": 9, "b": 7.0, "c": float("nan")}],
    "by model": [{"question": "6x3?", "answer": "18", "responses": {"a": "9", "b": "7"}}],
    "objects": [{"question": "6x3?", "gold": "18", "a": {"response": "9"}, "b": {"response": "7"}}],
    "a list": [
        {"question": "6x3?", "answer": "18", "completions": [{"model": m, "answer": r} for m, r in ("a9", "b7")]}
    ],
    "a list of each": [{"question": "6x3?", "answer": "18", "models": ["a", "b"], "responses": ["9", "7"]}],
    "native": 'prompt,gold,candidates / 6x3?,18,"' + str([{"model": m, "text": r} for m, r in ("a9", "b7")]) + '"',
}


@pytest.mark.parametrize("name", NINE_AND_SEVEN)
def test_the_gold_answer_is_never_a_reply(name):
    (record,) = read(NINE_AND_SEVEN[name])
    assert (record.prompt, record.gold, answers(record)) == ("6x3?", "18", [("a", "9"), ("b", "7")])


def test_a_gold_output_beside_the_models_columns():
    (record,) = read("instruction,output,llama,qwen_output / 6x3?,18,9,7")
    assert (record.gold, record.lineages()) == ("18", ["llama", "qwen"])


def test_the_mapping_is_always_printed(cli):
    read("question,gt,model,pred,ms / 6x3?,18,a,9,3")
    said = "Read t.csv: question as prompt, model as lineage, pred as text, gt as gold; not used: ms."
    assert said in cli("select", "t.csv").err


SAME = " / ".join(f"{n}+1?,{model},{n + 1},{n + 1}" for n in range(3) for model in "ab")
AMBIGUOUS = {
    "two replies": ("question,model,response,output / q,a,one,two / q,b,three,four", "text", "output"),
    "one file": ("instruction,output,prediction / 6x3?,18,It is 9.", "text", "prediction"),
    "an unknown reply": ("question,answer,model,antwort / 6x3?,18,a,9 / 6x3?,18,b,7", "text", "antwort"),
    "all gold": (f"question,model,output,reference / {SAME}", "text", "output"),
    "two golds": ("question,response,reference,target / q,x,page 4,Paris", "gold", "target"),
    "an unknown gold": ("question,loesung,llama,qwen / 2+2?,4,It is 4,It is 5", "gold", "loesung"),
    "an unknown model": ("question,hermit,llama,qwen / 2+2?,4,4,5", "text", "hermit,llama,qwen"),
    "yes or no": ("question,label,response / Even?,yes,Yes it is. / Odd?,no,No.", "gold", "label"),
    "classes": ("text,label,prediction / Great,1,positive / Awful,0,positive", "gold", "label"),
    "correct letters": ("question,response,correct / q,A,B", "gold", "correct"),
    "two ratings": ("question,response,rating,helpfulness / q,x,4,2", "quality", "rating"),
    "images": ("prompt,image,model,output / ?,1.png,a,x / ?,2.png,a,y / ?,1.png,b,y / ?,2.png,b,z", "input", "image"),
    "one instruction": ("prompt,tweet,output / Rate,hi,x / Rate,bye,y / Rate,ok,y", "input", "tweet"),
    "no winner": ("prompt,response_a,response_b,winner / q,x,y,1", "ignore", "winner"),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_refusal_gives_the_option_that_settles_it(name):
    content, field, column = AMBIGUOUS[name]
    with pytest.raises(InputError, match=f"--column {field}={column}"):
        list(read(content))
    assert all(record.candidates for record in read(content, **{field: column}))


def test_a_label_is_gold_or_a_verdict_by_its_values():
    gold = read("question,label,model,response / Even?,yes,a,No / Even?,yes,b,Yes")
    assert [[c.correct for c in record.candidates] for record in tiebreak.grade(gold)] == [[False, True]]
    (record,) = read("question,label,model,response / Even?,no,a,No / Even?,yes,b,Yes")
    assert (record.gold, answers(record, "correct")) == (None, [("a", "No", False), ("b", "Yes", True)])


@pytest.mark.parametrize(
    ("part", "values", "prompts"),
    [
        ("input", ["2 3", "4 4", ""], ["Add\n\n2 3", "Add\n\n4 4", "Add"]),
        ("context", ["Al ran.", "Bo ran."], ["Al ran.\n\nAdd", "Bo ran.\n\nAdd"]),
        ("choices", [["1", "2"], ["3", "4"]], ["Add\nA. 1\nB. 2", "Add\nA. 3\nB. 4"]),
    ],
)
def test_questions_that_differ_in_one_part_stay_apart(part, values, prompts):
    files = {model: [{"instruction": "Add", part: value, "response": model} for value in values] for model in "ab"}
    assert [(record.prompt, record.lineages()) for record in read(files)] == [(p, ["a", "b"]) for p in prompts]


def test_each_models_own_context_is_not_the_question():
    (record,) = read("question,context,model,response / Who?,Al ran.,a,Al / Who?,Bo ran.,b,Bo")
    assert (record.prompt, answers(record, "context")) == ("Who?", [("a", "Al", "Al ran."), ("b", "Bo", "Bo ran.")])


def test_lettered_columns_are_options_or_models_by_their_values():
    (record,) = read("question,A,B,answer,llama,qwen / Sky?,red,blue,B,B,A")
    assert (record.prompt, record.lineages()) == ("Sky?\nA. red\nB. blue", ["llama", "qwen"])
    (record,) = read("question,answer,A,B / Sky?,B,B,A")
    assert record.lineages() == ["A", "B"]
    (record,) = read([{"question": "Sky?", "choices": ["blue", "red"], "answer": 0, "response": "A"}])
    assert record.gold == "A"


def test_an_unknown_column_that_is_sometimes_right_is_a_model():
    records = read("question,answer,llama,qwen,hermit / 2+2?,4,4,5,It is 4 / 3+3?,6,6,6,It is 7")
    assert [record.lineages() for record in records] == [["llama", "qwen", "hermit"]] * 2


def test_a_model_with_no_label_column_is_still_a_model():
    (record,) = read("question,llama,llama_correct,llama_rm_score,gemma,qwen3-thinking / q,9,0,0.5,18,17")
    assert answers(record, "correct", "scores") == [
        ("llama", "9", False, {"rm": 0.5}),
        ("gemma", "18", None, {}),
        ("qwen3-thinking", "17", None, {}),
    ]


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("prompt,model,response,rating / q,a,x,2 / q,b,y,9.5", {}),
        ("prompt,model,response,note / q,a,x,2 / q,b,y,9.5", {"correct": "note"}),
        ("prompt;model;response;bleu_score / q;a;x;2 / q;b;y;9,5", {}),
        ("prompt,a,a_rating,b,b_rating / q,x,2,y,9.5", {}),
    ],
)
def test_ratings_and_metrics_are_labels_and_never_scores(content, columns):
    (record,) = read(content, **columns)
    assert answers(record, "quality", "correct", "scores") == [("a", "x", 2, None, {}), ("b", "y", 9.5, None, {})]


ARENAS = [
    "prompt,model_a,model_b,response_a,response_b,winner / q,gpt,llama,x,y,model_a",
    "Question,Model A,Model B,Answer A,Answer B,Winner / q,gpt,llama,x,y,gpt",
    "question,model_a,model_a_response,model_b,model_b_response,preference / q,gpt,x,llama,y,A",
    "instruction,output_1,generator_1,output_2,generator_2,preference / q,x,gpt,y,llama,1.0",
    "question,gpt,llama,winner / q,x,y,gpt",
    "prompt,model_a,model_b,response_a,response_b,winner_model_a,winner_model_b / ['q'],gpt,llama,['x'],['y'],1,0",
]


@pytest.mark.parametrize("content", ARENAS)
def test_an_arena_row_is_a_preference(content):
    (record,) = read(content)
    assert (record.prompt, answers(record, "quality")) == ("q", [("gpt", "x", 1), ("llama", "y", 0)])


def test_a_side_with_no_reply_is_not_dropped():
    (record,) = read("prompt,model_a,model_b,response_a,response_b,winner / q,gpt,llama,,y,model_b")
    assert answers(record, "quality") == [("gpt", "", 0), ("llama", "y", 1)]
    with pytest.raises(InputError, match="side a has a model and no reply"):
        list(read("prompt,model_a,model_b,response_b,winner / q,gpt,llama,y,model_b"))


def test_battles_over_one_question_stay_apart():
    battle = {"question_id": 81, "model_a": "gpt", "model_b": "llama"}
    battle |= {f"conversation_{side}": [user("q"), assistant(side)] for side in "ab"}
    records = read([battle | {"winner": winner} for winner in ("model_b", "tie (bothbad)")])
    found = [(r.id, r.prompt, [c.quality for c in r.candidates]) for r in records]
    assert found == [(81, [user("q")], [0, 1]), ("81#2", [user("q")], [0.5, 0.5])]


@pytest.mark.parametrize(
    "shape",
    [
        lambda prompt, reply: reply,
        lambda prompt, reply: [user(prompt), assistant(reply)],
        lambda prompt, reply: f"\n\nHuman: {prompt}\n\nAssistant:{reply}",
    ],
)
def test_nothing_but_the_label_tells_chosen_from_rejected(shape):
    rows = [{"chosen": shape(f"q{n}", "good"), "rejected": shape(f"q{n}", "bad"), "score_chosen": 9} for n in range(40)]
    records = list(read([row | ({"prompt": f"q{n}"} if row["chosen"] == "good" else {}) for n, row in enumerate(rows)]))
    assert all(sorted(answers(r, "quality", "scores")) == [("t", "bad", 0, {}), ("t", "good", 1, {})] for r in records)
    assert 10 < sum(record.candidates[0].quality for record in records) < 30


def test_reasoning_tools_and_formats_are_read():
    tools, form = [{"type": "function", "function": {"name": "f"}}], {"type": "json_object"}
    row = {"prompt": [user("q")], "tools": tools, "response_format": form, "response": "x", "thinking": "Hm."}
    (record,) = read(pd.DataFrame([row]).to_csv())
    assert (record.prompt, record.tools, record.response_format) == ([user("q")], tools, form)
    assert record.candidates[0].reasoning == "Hm."


def test_a_reply_may_be_an_object():
    completion = {"choices": [{"message": assistant("x") | {"reasoning_content": "Hm."}, "finish_reason": "length"}]}
    (record,) = read(each(lambda r: {"prompt": "q", "response": r}, a=completion, b={"city": "Köln"}))
    assert answers(record, "reasoning", "finish_reason") == [
        ("a", "x", "Hm.", "length"),
        ("b", '{"city": "Köln"}', None, None),
    ]


@pytest.mark.parametrize(
    ("content", "golds"),
    [
        ("question;response;gold / a;It is 1.125;1,125 / b;x;1.250,5", ["1.125", "1250.5"]),
        ("question;response;gold / a;x;1,125 / b;x;2.5", ["1,125", "2.5"]),
        ("question\tresponse\tgold / a\tThe roots are 1,2\t1,2 / b\tx\t3", ["1,2", "3"]),
        ('question,response,gold / a,x,"1,2" / b,x,#N/A', ["1,2", None]),
        ("question,response,gold / a,Rome,\"['Rome', 'Roma']\" / b,x,['a' 'b']", [["Rome", "Roma"], ["a", "b"]]),
        ("question,response,gold / a,['x'],['x'] / b,No,['y']", ["['x']", "['y']"]),
    ],
)
def test_gold_answers_as_spreadsheets_spell_them(content, golds):
    assert [record.gold for record in read(content)] == golds


def test_lists_as_pandas_prints_them():
    row = {"problem": "q", "responses": np.array(["4 a", "it's"]), "correct": np.array([True, False])}
    (record,) = read(pd.DataFrame([row | {"test_list": ["assert f()"], "rm_score": [np.float64(1), np.nan]}]).to_csv())
    assert answers(record, "correct", "scores") == [("t", "4 a", True, {"rm": 1}), ("t", "it's", False, {})]
    assert record.tests == ["assert f()"]


FRAME = pd.DataFrame(
    {
        "id": [1.0, 1.0, 2.0, 2.0],
        "question": ["Größe; „groß“?", "Größe; „groß“?", "Half of 5?", "Half of 5?"],
        "model": ["a", "b", "a", "b"],
        "response": ['=1+1 "so"\nthen', None, "It costs 3 €", "003"],
        "correct": [1, np.nan, 0, 1],
        "rm_score": [0.125, np.nan, -1234.5, 2],
    }
)
SAVES = {
    "index.csv": lambda path: FRAME.to_csv(path),
    "german.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="cp1252"),
    "unicode.txt": lambda path: FRAME.to_csv(path, sep="\t", encoding="utf-16"),
    "book.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "table.parquet": lambda path: FRAME.set_index("id").to_parquet(path),
    "shell.jsonl": lambda path: path.write_text(FRAME.to_json(orient="records", lines=True), "utf-16"),
    "dumped.json": lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
    **{
        f"{orient}.json": lambda path, orient=orient: FRAME.to_json(path, orient=orient)
        for orient in ("columns", "index", "records", "split", "table")
    },
}
FRAMES = {
    "pandas": lambda: FRAME,
    "nullable": lambda: FRAME.convert_dtypes().set_index(["id", "model"]),
    "dictionaries": lambda: FRAME.to_dict("records"),
    "arrow": lambda: pa.Table.from_pandas(FRAME),
    "polars": lambda: pl.from_pandas(FRAME),
    "lazy": lambda: pl.from_pandas(FRAME).lazy(),
}


@pytest.mark.parametrize("name", [*SAVES, *FRAMES])
def test_a_frame_reads_alike_however_it_is_kept(tmp_path, name):
    if name in SAVES:
        SAVES[name](tmp_path / name)
    records = tiebreak.read(name if name in SAVES else FRAMES[name]())
    assert [(str(r.id), r.prompt, answers(r, "correct", "scores")) for r in records] == [
        ("1", "Größe; „groß“?", [("a", '=1+1 "so"\nthen', True, {"rm": 0.125}), ("b", "", None, {})]),
        ("2", "Half of 5?", [("a", "It costs 3 €", False, {"rm": -1234.5}), ("b", "003", True, {"rm": 2})]),
    ]


def test_verbs_take_frames_of_any_shape():
    assert [pick.lineage for pick in tiebreak.select(FRAME.iloc[1::-1])] == ["a"]
    wide = FRAME.pivot(index="question", columns="model", values=["response", "correct"])
    assert answers(list(tiebreak.read(wide))[1], "correct") == [("a", "It costs 3 €", False), ("b", "003", True)]
    native = pa.Table.from_pylist([record.to_dict() for record in tiebreak.read(FRAME)]).to_pandas()
    assert [record.lineages() for record in tiebreak.read(native)] == [["a", "b"]] * 2


def test_each_sheet_with_questions_is_a_model():
    book = openpyxl.Workbook()
    book.active.append(["Notes on this run"])
    for model, reply in (("a", 18), ("b", "x" * 32_767)):
        sheet = book.create_sheet(model)
        sheet.append(["Question", "Response"])
        sheet.append(["6x3?", reply])
    book.save("runs.xlsx")
    (record,) = tiebreak.read("runs.xlsx")
    assert [(c.lineage, c.text[:2], c.finish_reason) for c in record.candidates] == [
        ("a", "18", None),
        ("b", "xx", "length"),
    ]


def test_the_order_of_rows_and_columns_does_not_matter():
    rows = [
        {"id": n, "question": f"{n}?", "model": m, "output": "gold", "prediction": f"{m}{n}", "label": m == "a"}
        for n in range(6)
        for m in "abc"
    ]
    rng, expected = random.Random(0), {n: [(m, f"{m}{n}", m == "a") for m in "abc"] for n in range(6)}
    for _ in range(20):
        names = rng.sample(list(rows[0]), len(rows[0]))
        shuffled = [{name: row[name] for name in names} for row in rng.sample(rows, len(rows))]
        assert {r.id: sorted(answers(r, "correct")) for r in tiebreak.read(shuffled)} == expected


def test_a_folders_earlier_outputs_are_not_read_back(cli, tmp_path):
    for model, reply in zip("abc", "123", strict=True):
        save(tmp_path / f"{model}.jsonl", [{"id": 1, "question": "q", "gold": "1", "response": reply}])
    (tmp_path / "config.json").write_text('{"model": "a", "task": "sums"}')
    for _ in range(2):
        assert cli("grade", ".", "-o", "graded.jsonl").code == 0
        assert cli("export", "graded.jsonl", "--as", "sft", "-o", "sft.jsonl").code == 0
        assert (result := cli("select", ".", "-o", "picks.jsonl")).code == 0
    assert [len(pick["scores"]) for pick in lines(tmp_path / "picks.jsonl")] == [3]
    assert all(f"Left out {name}" in result.err for name in ("graded.jsonl", "picks.jsonl", "sft.jsonl", "config.json"))
    assert "picks.jsonl: holds picks" in cli("select", "a.jsonl", "picks.jsonl").err


def test_records_in_a_folder_are_read_unless_they_repeat_others(tmp_path):
    def record(*lineages):
        return [{"id": 1, "prompt": "q", "candidates": [{"lineage": name, "text": "x"} for name in lineages]}]

    for names in ("a", "b", "ab"):
        save(tmp_path / f"{names}.jsonl", record(*names))
    assert [r.lineages() for r in tiebreak.read(".")] == [["a", "b"]]
    save(tmp_path / "abc.jsonl", record(*"abc"))
    with pytest.raises(InputError, match=r"abc\.jsonl: repeats the answers of a"):
        list(tiebreak.read("."))
