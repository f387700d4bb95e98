import csv
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import COMMAND, lines, make_board, row_of, save, wait_until

import tiebreak
from tiebreak import InputError, TiebreakError
from tiebreak.jobs.run import Run, Task
from tiebreak.records.io.overwriting import claimed, protect_inputs
from tiebreak.records.io.writing import write_rows

TABLE = "question,model,response\nWhat is 6 x 3?,a,9\nWhat is 6 x 3?,b,18\nWhat is 6 x 3?,c,18\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "data").mkdir()
    path = tmp_path / "data" / "answers.csv"
    path.write_text(TABLE)
    yield path
    assert path.read_text() == TABLE


def test_picks_never_replace_their_answers_by_any_path(cli, table, tmp_path):
    (tmp_path / "soft.csv").symlink_to(table)
    (tmp_path / "hard.csv").hardlink_to(table)
    (tmp_path / "linked").symlink_to(table.parent)
    names = [table, *(tmp_path / n for n in ("soft.csv", "hard.csv", "linked/answers.csv", "data/../data/answers.csv"))]
    for source in [*names, table.parent]:
        for output in [*names, tmp_path / "absent/../data/answers.csv"]:
            result = cli("select", source, "-o", output)
            assert (result.code, "would destroy the input" in result.err) == (2, True), (source, output)


@pytest.mark.parametrize("line", ['"$@" - -o $F < $F', 'cat $F | "$@" - -o $F', '"$@" $F >> $F'])
def test_the_shell_cannot_hide_that_an_output_is_the_input(table, line):
    result = subprocess.run(
        ["sh", "-c", line, "sh", *COMMAND, "select"], env=os.environ | {"F": str(table)}, capture_output=True, text=True
    )
    assert (result.returncode, "would destroy" in result.stderr) == (2, True)


def test_the_library_protects_inputs_too(table):
    for write in (
        lambda: tiebreak.select(table).write(table),
        lambda: tiebreak.write(tiebreak.select(table), table),
        lambda: tiebreak.write((pick for pick in tiebreak.select(table)), table),
        lambda: tiebreak.write(list(tiebreak.select(table)), table),
        lambda: protect_inputs(table.parent.parent, tiebreak.read(table)),
        lambda: protect_inputs(table, None, table.parent),
    ):
        with pytest.raises(InputError, match="would destroy"):
            write()
    protect_inputs(table.with_name("new.csv"), tiebreak.read(table.parent))


def test_records_replace_their_file_only_when_they_hold_all_of_it(cli, tmp_path):
    whole = save(tmp_path / "whole.jsonl", [row_of("18", "9", gold="18", customer="x")])
    assert cli("grade", whole, "-o", whole).code == 0
    tiebreak.write(tiebreak.read(whole), whole)
    assert [(row["customer"], row["candidates"][0]["correct"]) for row in lines(whole)] == [("x", True)]

    a, b = (save(tmp_path / f"{n}.jsonl", [{"id": 1, "question": "?", "gold": "1", "response": "1"}]) for n in "ab")
    before = a.read_bytes(), whole.read_bytes()
    for arguments in (["grade", a, b, "-o", a], ["grade", a, "-o", a], ["select", whole, "-o", whole]):
        assert "would destroy" in cli(*arguments).err
    with pytest.raises(InputError, match="would destroy"):
        tiebreak.write(tiebreak.read(a, b), a)
    assert (a.read_bytes(), whole.read_bytes()) == before


def test_a_file_that_changes_during_its_rewrite_is_left_alone(tmp_path):
    path = save(tmp_path / "rows.jsonl", [row_of("1")])

    def assessor(record, candidate):
        save(path, [row_of("1"), row_of("2")])
        return True

    with pytest.raises(InputError, match="changed while"):
        tiebreak.grade(path, assessor=assessor).write(path)
    assert len(lines(path)) == 2


def test_a_second_writer_is_refused_and_the_first_ends_well(cli, tmp_path):
    output, rows = tmp_path / "out" / "picks.jsonl", save(tmp_path / "rows.jsonl", [row_of("second")])
    with subprocess.Popen([*COMMAND, "select", "-", "-o", output], stdin=subprocess.PIPE) as first:
        wait_until(output.with_name(".picks.jsonl.tmp").exists)
        second = cli("select", rows, "-o", output)
        first.communicate(json.dumps(row_of("first")).encode())
    assert (first.returncode, second.code, "another run is writing" in second.err) == (0, 2, True)
    assert [pick["text"] for pick in lines(output)] == ["first"]
    assert os.listdir(output.parent) == ["picks.jsonl"]

    (tmp_path / "link.jsonl").symlink_to(output)
    with claimed(output), pytest.raises(TiebreakError, match="another run"):
        tiebreak.select(rows).write(tmp_path / "link.jsonl")


@pytest.mark.parametrize("fault", [ZeroDivisionError(), MemoryError(), EOFError(), SystemExit(1), SystemExit("no")])
def test_a_crash_never_looks_like_a_missed_gate(cli, table, monkeypatch, fault):
    def crash(*arguments, **options):
        raise fault

    monkeypatch.setattr("tiebreak.jobs.run.Run.write", crash)
    result = cli("select", table)
    assert (result.code, "Traceback" in result.err) == (70, True)


def test_a_closed_pipe_never_looks_like_a_missed_gate(table):
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run([*COMMAND, "select", table], stdout=writer).returncode == 141
    os.close(writer)


def test_a_run_that_failed_throughout_does_not_block_the_corrected_one(tmp_path):
    def broken(messages):
        if messages[0]["content"] == "stop":
            raise KeyboardInterrupt
        raise RuntimeError("no such model")

    output, prompts = tmp_path / "out.jsonl", [{"prompt": str(n)} for n in range(70)]
    with pytest.raises(tiebreak.ModelError, match="all 70"):
        tiebreak.generate(prompts, {"a": broken}).write(output)
    assert os.listdir(tmp_path) == []
    with pytest.raises(KeyboardInterrupt):
        tiebreak.generate([*prompts, {"prompt": "stop"}], {"a": broken}).write(output)
    assert tiebreak.generate(prompts, {"a": lambda messages: "fine"}).write(output).rows == 70

    with pytest.raises(InputError, match="no row has the lineage"):
        tiebreak.grade(make_board(2), lineages=["ant", "typo"]).write(output)
    assert tiebreak.grade(make_board(2), lineages=["ant"]).write(output).rows == 2


@pytest.mark.parametrize(
    ("row", "count", "sizes"),
    [
        (row_of("x"), 300, [256, 44]),
        (row_of(*["x"] * 1000), 3, [1, 1, 1]),
        (row_of("x", notes="n" * (3 << 18)), 4, [3, 1]),
        (row_of("x", notes=["\ud800", object()]), 2, [2]),
    ],
)
def test_batches_are_bounded_by_size_as_well_as_rows(row, count, sizes):
    class Echo(Task):
        verb, result, settings, tally = "Echoing", tiebreak.Record, dict, lambda *_: None

        def __call__(self, records):
            seen.append(len(records))
            return records

    seen = []
    assert len(list(Run(Echo(), tiebreak.select([row] * count).dataset))) == count
    assert seen == sizes


def test_a_run_converts_to_each_kind_of_table():
    import datasets
    import pandas as pd
    import polars as pl

    rows = [row_of("The answer is 1.", "#### 2", "#### 2", id=7, gold=2), row_of("b", id="x", gold="b")]
    run = tiebreak.select(rows)
    for kind, table in [
        (pd.DataFrame, run.to_pandas()),
        (pl.DataFrame, run.to_polars()),
        (pl.DataFrame, pl.DataFrame(run)),
        (datasets.Dataset, run.to_dataset()),
    ]:
        assert isinstance(table, kind)
        assert list(table["lineage"]) == ["b", "a"]
    assert pa.table(run).equals(run.to_arrow())
    assert run.to_arrow()["id"].to_pylist() == ["7", "x"]
    graded = tiebreak.grade(rows).to_arrow()["candidates"].to_pylist()
    assert [[candidate["correct"] for candidate in row] for row in graded] == [[False, True, True], [True]]


def test_a_missing_table_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "polars", None)
    with pytest.raises(TiebreakError, match="pip install polars"):
        tiebreak.select([row_of("1")]).to_polars()


def test_tables_hold_columns_that_only_later_rows_have(tmp_path):
    (pick,) = (pick.to_dict() for pick in tiebreak.select([row_of("1")]))
    rows = [
        pick | {"cost": 1, "mixed": 1},
        pick | {"cost": 0.5, "mixed": "a", "flag": True, "tags": {"a": [1]}, "big": 2**70, "escaped": "mine"},
        pick | {"=name": "＝1+1", "text": "\n=1+1"},
    ]
    write_rows(rows, tmp_path / "picks.parquet")
    table = pq.read_table(tmp_path / "picks.parquet").to_pydict()
    assert (table["cost"], table["mixed"], table["flag"]) == ([1, 0.5, None], ["1", "a", None], [None, True, None])
    assert (table["tags"][1], table["big"][1]) == ('{"a":[1]}', str(2**70))
    assert pq.read_schema(tmp_path / "picks.parquet").field("p_correct").type == pa.float64()

    write_rows(rows, tmp_path / "picks.csv")
    with (tmp_path / "picks.csv").open(encoding="utf-8-sig", newline="") as file:
        _, second, third = csv.DictReader(file)
    assert (second["tags"], second["escaped"], second["escaped_"]) == ('{"a":[1]}', "mine", "")
    assert (third["'=name"], third["text"], third["escaped_"]) == ("'＝1+1", "'\n=1+1", "text =name")


def test_text_stays_text_in_a_workbook(tmp_path):
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    path, texts = tmp_path / "picks.xlsx", ["=1+1", "1/2", "007", "#N/A", " a\r\n\x07b ", "_x0041_"]
    tiebreak.select([row_of(text, id=10**17 + n) for n, text in enumerate(texts)]).write(path)
    columns = {column[0].value: column[1:] for column in load_workbook(path).active.columns}
    assert [(unescape(cell.value), cell.data_type) for cell in columns["text"]] == [(text, "s") for text in texts]
    assert (columns["id"][1].value, columns["index"][1].value) == (str(10**17 + 1), 0)
    with pytest.raises(InputError, match="pick 1 does not fit in Excel"):
        tiebreak.select([row_of("x" * 40_000)]).write(path)


def test_dir_shows_every_public_name():
    assert {"select", "evaluate", "gate"} <= set(dir(tiebreak))
    assert all(getattr(tiebreak, name) for name in dir(tiebreak))
