"""Files as people have them. Each must give the clean file's records, or a message that names the cause."""

import csv
import gzip
import io
import json
import subprocess
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, lines, row_of, save

import tiebreak
from tiebreak import InputError

LONG = [
    ["id", "question", "model", "response", "correct"],
    ["1", "Два; и два?", "a", 'He said "4",\nthen left. ', "true"],
    ["1", "Два; и два?", "b", "", "false"],
    ["2", "三?", "a", "=1+1", "false"],
    ["2", "三?", "b", "003", "true"],
]
CLEAN = [
    ("1", LONG[1][1], [("a", LONG[1][3], True), ("b", "", False)]),
    ("2", "三?", [("a", "=1+1", False), ("b", "003", True)]),
]
OBJECTS = [dict(zip(LONG[0], row, strict=True)) for row in LONG[1:]]


def brief(*files, **options):
    records = tiebreak.read(*files, **options)
    return [(str(r.id), r.prompt, [(c.lineage, c.text, c.correct) for c in r.candidates]) for r in records]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode()


def labelled(true, false):
    return [LONG[0], *([*row[:4], true if row[4] == "true" else false] for row in LONG[1:])]


def parquet(rows):
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(rows), buffer)
    return buffer.getvalue()


JSON_LINES = "\n".join(map(json.dumps, OBJECTS)).encode()
WIDE = [
    ["id", "prompt", "a", "a_correct", "b", "B Correct"],
    ["1", LONG[1][1], LONG[1][3], 1, "", 0],
    ["2", "三?", "=1+1", 0, "003", 1],
]
VARIANTS = {
    "plain.csv": as_csv(LONG),
    "semicolons.csv": b"\xef\xbb\xbf" + as_csv(LONG, delimiter=";"),
    "tabs.tsv": as_csv(LONG, delimiter="\t", lineterminator="\n"),
    "titled.csv": as_csv([["Results, March", "", "", "", ""], [], *LONG[:3], [], [""] * 5, *LONG[3:]]),
    "hinted.csv": b"sep=;\r\n" + as_csv(LONG, delimiter=";"),
    "CASE.CSV": as_csv([["ID", " Question", "Model Name", "RESPONSE", "isCorrect"], *labelled("TRUE", "FALSE")[1:]]),
    "words.csv": as_csv(labelled("yes", "No")),
    "numbers.csv.gz": gzip.compress(as_csv(labelled("1", "0"))),
    "wide.csv": as_csv(WIDE),
    "lines.jsonl": b"\xef\xbb\xbf" + JSON_LINES.replace(b"}\n", b"}\r\n\r\n"),
    "lines.json": JSON_LINES,
    "array.json": json.dumps([row | {"id": int(row["id"])} for row in OBJECTS], indent=2).encode(),
    "wrapped.json": json.dumps({"data": OBJECTS}).encode(),
    "table.parquet": parquet([row | {"id": float(row["id"])} for row in OBJECTS]),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_every_way_of_saving_a_table(tmp_path, name):
    (tmp_path / name).write_bytes(VARIANTS[name])
    assert brief(tmp_path / name) == CLEAN


def test_standard_input():
    result = subprocess.run([*COMMAND, "select", "-"], input=as_csv(LONG), capture_output=True, check=True)
    assert json.loads(result.stdout.splitlines()[0])["text"] == LONG[1][3]


def test_mapped_columns_scores_and_unknown_columns(tmp_path):
    rows = [
        ["Frage", "model", "Antwort", "rm_score", "level", "ms"],
        ["?", "a", "x", "0,5", "hard", "3"],
        ["?", "b", "y", "", "hard", "4"],
    ]
    (path := tmp_path / "t.csv").write_bytes(as_csv(rows, delimiter=";"))
    (record,) = tiebreak.read(path, columns={"prompt": "frage", "text": "Antwort"})
    assert [(c.scores, c.ms) for c in record.candidates] == [({"rm": 0.5}, "3"), ({}, "4")]
    assert record.extra("level") == "hard"


def test_one_file_a_model(tmp_path):
    first = save(tmp_path / "llama.jsonl", [{"question": q, "output": [q.upper()], "answer": "g"} for q in ("p", "q")])
    second = save(tmp_path / "other.jsonl", [{"question": "q ", "output": "R"}])
    dataset = tiebreak.read(first, f"qwen={second}")
    assert [(r.gold, r.lineages()) for r in dataset] == [("g", ["llama"]), ("g", ["llama", "qwen"])]
    assert dataset.notes[-1] == "Joined 2 questions; qwen lacks 1."


def test_a_file_of_gold_answers_is_not_a_lineage(tmp_path):
    gold = save(tmp_path / "questions.jsonl", [{"id": 1, "question": "?", "answer": "4"}])
    (record,) = tiebreak.read(gold, save(tmp_path / "m.jsonl", [{"id": "1", "response": "5"}]))
    assert (record.gold, record.lineages()) == ("4", ["m"])


def test_repeats_throughout_are_samples(tmp_path):
    rows = [{"id": n // 3, "prompt": str(n // 3), "model": "m", "output": str(n)} for n in range(6)]
    assert [len(record.candidates) for record in tiebreak.read(save(tmp_path / "t.jsonl", rows))] == [3, 3]


GOOD = json.dumps(row_of("x", "y", id=1)).encode() + b"\n"
BAD = {
    "syntax.jsonl": (GOOD + b'{"prompt": ', "line 2: not valid JSON"),
    "no-prompt.jsonl": (GOOD + b'{"candidates": [{"text": "x"}]}', "line 2: field prompt is missing"),
    "text.jsonl": (GOOD + b'{"prompt": "?", "candidates": [{"text": 4}]}', "line 2: field candidates[0].text"),
    "none.jsonl": (GOOD + b'{"prompt": "?", "candidates": []}', "line 2: field candidates is missing or empty"),
    "label.jsonl": (
        b'{"prompt": "?", "candidates": [{"text": "x", "correct": 0.5}]}',
        "candidates[0].correct: '0.5' is not clearly",
    ),
    "label.csv": (as_csv(labelled("true", "maybe")), "line 4: field correct: 'maybe' is not clearly"),
    "twice.jsonl": (GOOD + GOOD, "line 2: field id: duplicate id 1, first at line 1"),
    "twice.csv": (as_csv([*LONG, LONG[4]]), "line 7: field id: duplicate id '2'"),
    "prompts.csv": (
        as_csv([*LONG, ["2", "other?", "c", "x", "1"]]),
        "line 7: field prompt: id '2' has a different prompt",
    ),
    "ragged.csv": (as_csv([*LONG, ["3", "a", "b", "c", "d", "e"]]), "line 7: 6 cells under 5 columns"),
    "total.csv": (as_csv([*LONG, ["Total", "", "", "", ""]]), "line 7: a row of totals"),
    "comma.csv": (b'prompt,response,rm_score\n?,x,"1,486"', "could mark decimals or thousands"),
    "quote.csv": (as_csv(LONG) + b'3,q,a,"never closed', "line 7"),
    "unknown.csv": (b"x,y\n1,2\n", "use --column prompt=NAME"),
    "cyrillic.csv": ("prompt,response\nвопрос,x".encode("cp1251"), "not UTF-8"),
    "cut.jsonl.gz": (gzip.compress(GOOD * 50)[:-9], "cut.jsonl.gz"),
    "cut.parquet": (parquet(OBJECTS)[:-9], "not a whole Parquet file"),
    "cut.json": (json.dumps(OBJECTS).encode()[:-1], "not valid JSON"),
    "cut.xlsx": (b"PK\x03\x04" + GOOD, "cannot be unpacked"),
    "spelling.csv": (as_csv([*LONG, ["3", "?", "A", "x", "1"]]), "'A' is also spelt 'a'"),
    "empty.jsonl": (b"\n", "has no rows"),
    "deep.jsonl": (b'{"a": ' + b"[" * 9999, "nested more than 200"),
    "many.jsonl": (json.dumps({"prompt": "?", "candidates": ["x"] * 1025}).encode(), "at most 1024"),
    "future.jsonl": (json.dumps(row_of("x", tiebreak_format=2)).encode(), "field tiebreak_format"),
}


@pytest.mark.parametrize("name", BAD)
def test_bad_input_gets_one_line_and_loses_nothing(cli, tmp_path, name):
    content, message = BAD[name]
    (tmp_path / name).write_bytes(content)
    (output := tmp_path / "picks.jsonl").write_text("finished")
    result = cli("select", tmp_path / name, "-o", output)
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert name in result.err
    assert (output.read_text(), len(list(tmp_path.iterdir()))) == ("finished", 2)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


HUGE = {"prompt": "x" * (3 << 20), "candidates": ["a"]}
OVERSIZED = {
    "t.jsonl": lambda: json.dumps(HUGE).encode(),
    "t.json.gz": lambda: gzip.compress(json.dumps(HUGE).encode()),
    "array.json": lambda: json.dumps([HUGE]).encode(),
    "lines.json": lambda: json.dumps({"data": ["x" * 1000] * 3000}, indent=1).encode(),
    "t.csv": lambda: as_csv([["prompt", "response"], [HUGE["prompt"], "a"]]),
    "t.parquet": lambda: parquet([HUGE]),
    "t.eval": lambda: zipped(**{"header.json": json.dumps(HUGE)}),
    "t.xlsx": lambda: zipped(**{"xl/workbook.xml": HUGE["prompt"]}),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_the_size_limits_hold_for_every_container(tmp_path, monkeypatch, name):
    monkeypatch.setattr("tiebreak.records.io.rows.LONGEST_ROW", 1 << 20)
    monkeypatch.setattr("tiebreak.records.io.rows.LARGEST_DOCUMENT", 2 << 20)
    (tmp_path / name).write_bytes(OVERSIZED[name]())
    with pytest.raises(InputError, match=r"longer than [12] MB"):
        brief(tmp_path / name)


@pytest.mark.parametrize("indent", [None, 1])
def test_an_array_of_records_streams_whatever_its_length(tmp_path, monkeypatch, indent):
    monkeypatch.setattr("tiebreak.records.io.rows.LONGEST_ROW", 1000)
    rows = [row_of('é"]' * (n % 37), id=n, flag=n % 2 == 0, size=-1.5e-9 * n) for n in range(300)]
    (tmp_path / "t.json").write_text(json.dumps(rows, indent=indent))
    assert [record.to_dict() for record in tiebreak.read(tmp_path / "t.json")] == rows


def test_a_full_disk_is_a_clear_error(cli, tmp_path):
    result = cli("select", save(tmp_path / "t.jsonl", [row_of("x")]), "-o", "/dev/full")
    assert (result.code, "No space left" in result.err) == (2, True)


@given(st.sampled_from(sorted(VARIANTS)), st.data())
def test_damaged_files_never_crash(tmp_path, name, data):
    content = VARIANTS[name]
    start = data.draw(st.integers(0, len(content)))
    patch = data.draw(
        st.sampled_from([b"", b'"', b"\n", b",", b"null", b"[]", b"{}", b"\0", b"\r"]) | st.binary(max_size=3)
    )
    (tmp_path / name).write_bytes(content[:start] + patch + content[start + data.draw(st.integers(0, 12)) :])
    try:
        assert all(isinstance(pick, tiebreak.Pick) for pick in tiebreak.select(tmp_path / name))
    except InputError as error:
        assert name in str(error)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "x", "user"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["text", "role", "content", "function"]), inner, max_size=2)
    ),
    max_leaves=4,
)
KEYS = "id prompt candidates response model correct scores tool_calls generation_errors draft gold source".split()


@given(st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2), min_size=1, max_size=2), st.booleans())
def test_odd_values_never_crash(changes, is_native):
    usual = row_of("1", "2") if is_native else {"id": 1, "prompt": "?", "response": "1"}
    try:
        assert all(isinstance(pick, tiebreak.Pick) for pick in tiebreak.select([usual | change for change in changes]))
    except InputError as error:
        assert "record" in str(error)


@given(st.text(), st.sampled_from(["jsonl", "json", "jsonl.gz", "csv", "tsv", "parquet"]))
def test_text_comes_back_unchanged_from_every_format(tmp_path, text, suffix):
    path = tmp_path / f"picks.{suffix}"
    tiebreak.select([row_of(text)]).write(path)
    if suffix in ("csv", "tsv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            (row,) = csv.DictReader(file, delimiter="\t" if suffix == "tsv" else ",")
        row["text"] = row["text"][1:] if "text" in row["escaped"] else row["text"]
    else:
        read = {
            "parquet": lambda: pq.read_table(path).to_pylist(),
            "json": lambda: json.loads(path.read_bytes()),
            "jsonl": lambda: lines(path),
        }
        (row,) = read.get(suffix, lambda: [json.loads(gzip.decompress(path.read_bytes()))])()
    assert row["text"] == text


def test_a_formula_stays_text_in_a_spreadsheet(tmp_path):
    tiebreak.select([row_of(text, id="@" + text) for text in ("=1+1", " +cmd", "-5")]).write(tmp_path / "p.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "p.csv").read_text(encoding="utf-8-sig"))))
    assert [row["text"] for row in rows] == ["'=1+1", "' +cmd", "-5"]
    assert all(row["id"].startswith("'@") for row in rows)
