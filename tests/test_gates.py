import json
import re
import shutil
from pathlib import Path

import pytest
from support import lines, make_board, row_of, save
from support.scripted import judging

import tiebreak
from tiebreak import InputError, Record, gate
from tiebreak.evaluation.results import Finding
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.gates import running, workspace
from tiebreak.gates.conditions import Measurer
from tiebreak.gates.ledger import Ledger, held
from tiebreak.gates.protocol import Condition, read_protocol
from tiebreak.learning.corpus import Corpus
from tiebreak.report.gate import condition_rows
from tiebreak.selection.commit import Decision

ORACLE = {"code": (34, 40), "gsm8k": (96, 100), "math": (64, 100), "gpqa": (97, 198), "logic": (75, 100)}
EXPERT = {"code": 30, "gsm8k": 85, "math": 54, "gpqa": 83, "logic": 65}


def answer(lineage, correct, number):
    text = f"Checked twice. #### {number}" if correct else f"Perhaps, I guess. #### {number + 1 + len(lineage)}"
    return {"lineage": lineage, "text": text, "correct": correct}


def cvg1_board(name, copies=1):
    """The expert solves 317, and the base the rest of the oracle's 366."""
    rows = []
    for domain, (reachable, size) in list(ORACLE.items()) * copies:
        for n in range(size):
            base = n < reachable and (n >= EXPERT[domain] or n % 3 > 0)
            pair = [answer("base", base, n), answer("expert", n < EXPERT[domain], n)]
            rows.append(
                {
                    "id": f"{name}{len(rows)}",
                    "prompt": f"{name} {len(rows)}",
                    "source": f"{name}-{domain}",
                    "domain": domain,
                    "candidates": pair,
                }
            )
    return rows


def wtv1_board(name):
    """1,769 unanimous and right, 14 unanimous and wrong, and 125 disagreements, of which iset solves 69."""
    rows = []
    for n in range(1908):
        if n < 125:
            candidates = [answer(lineage, (lineage == "iset") == (n < 69), n) for lineage in ("dset", "gset", "iset")]
        else:
            candidates = [
                {"lineage": lineage, "text": "same", "correct": n < 1894} for lineage in ("dset", "gset", "iset")
            ]
        domain = "choice" if 100 <= n < 356 else "other"
        rows.append(
            {
                "id": n,
                "prompt": f"{name} {n}",
                "draft": "d",
                "source": f"{name}-{n % 4}",
                "domain": domain,
                "candidates": candidates,
            }
        )
    return rows


def write_protocol(folder, name, **changes):
    text = gate.template(name)
    for old, new in changes.values():
        assert old in text
        text = text.replace(old, new)
    (folder / "protocol.toml").write_text(text)
    return folder / "protocol.toml"


def misses(rows, picks, stage, *, scrambled=None, by_texts=False, chance=None, reason=lambda n: "chosen"):
    """The conditions that these picks fail."""

    def decided(indices):
        return [
            Decision(index, reason(n), chance and chance(rows[n]["candidates"][index]["correct"]))
            for n, index in enumerate(indices)
        ]

    measurer = Measurer(Scoreboard(Corpus.read(rows)), decided(picks), {}, scrambled and decided(scrambled), by_texts)
    return [finding.condition for condition in stage.conditions if not (finding := measurer.check(condition)).passed]


def stages(folder, name):
    return read_protocol(write_protocol(folder, name)).stages


def test_the_cvg1_oracles_figures():
    rows = cvg1_board("dev")
    board = Scoreboard(Corpus.read(rows))
    oracle = board.result("oracle", "oracle", board.oracle)
    assert (oracle.solved, round(100 * oracle.macro, 3), sum(board.best)) == (366, 73.798, 317)
    assert oracle.domains == {domain: solved for domain, (solved, _) in ORACLE.items()}


def picks_with(rows, **changes):
    """The expert's answers, with so many gained or lost in each domain."""
    left, picks = dict(changes), []
    for row in rows:
        base, expert = (candidate["correct"] for candidate in row["candidates"])
        takes_base = (base - expert) * left.get(row["domain"], 0) > 0
        left[row["domain"]] = left.get(row["domain"], 0) - takes_base * (base - expert)
        picks.append(int(not takes_base))
    assert not any(left.values())
    return picks


@pytest.mark.parametrize(
    ("changes", "missed"),
    [
        ({"gsm8k": 5, "math": 5, "logic": 5}, []),
        ({"code": 4, "gsm8k": 5, "math": 5}, ["gain against strongest"]),
        ({"gsm8k": 1, "math": 1, "gpqa": 14}, ["macro_gain against strongest"]),
        ({"gsm8k": 10, "math": 10}, ["domains_improved against strongest"]),
        ({"gsm8k": 10, "math": 10, "code": 4, "logic": -2}, []),
        ({"gsm8k": 10, "math": 10, "code": 4, "logic": -3}, ["worst_domain_loss against strongest"]),
    ],
)
def test_each_cvg1_development_condition_fails_alone(tmp_path, changes, missed):
    rows = cvg1_board("dev")
    assert misses(rows, picks_with(rows, **changes), stages(tmp_path, "cvg1")[1]) == missed


def test_the_other_cvg1_conditions_fail_alone(tmp_path):
    holdout, development, confirmation = stages(tmp_path, "cvg1")
    rows, gains = cvg1_board("dev"), {"gsm8k": 10, "math": 10, "logic": 10}
    good = picks_with(rows, **gains)
    assert misses(rows, good, holdout, chance=lambda right: 0.95 if right else 0.05) == []
    assert misses(rows, good, holdout, chance=lambda right: 0.9) == ["calibration_error"]
    assert misses(rows, [0] * 538, holdout, chance=lambda right: 0.95 if right else 0.05) == ["disagreement_accuracy"]
    assert misses(rows, good, confirmation) == ["questions"]
    rows[0]["candidates"][1]["correct"] = False
    assert misses(rows, picks_with(rows, **gains), development) == ["solved where domain = code"]


def test_each_wtv1_condition_fails_alone(tmp_path):
    canary, control, _ = stages(tmp_path, "wtv1")

    def picks(solved):
        return [(2 if n < 69 else 0) if n < solved else (0 if n < 69 else 2) for n in range(1908)]

    def missed(solved, rows=None, **options):
        return misses(rows or wtv1_board("dev"), picks(solved), canary, by_texts=True, **options)

    def relabelled(span, correct):
        rows = wtv1_board("dev")
        for candidate in (c for row in rows[span] for c in row["candidates"]):
            candidate["correct"] = correct
        return rows

    assert (missed(105), missed(104)) == ([], ["disagreements_solved", "solved"])
    assert missed(104, relabelled(slice(1900, 1901), True)) == ["disagreements_solved"]
    assert missed(105, relabelled(slice(900, 901), False)) == ["solved"]
    choice = relabelled(slice(200, 217), False)
    for row in choice[1894:]:
        row["candidates"] = [c | {"correct": True} for c in row["candidates"]]
    choice[105:108] = [row | {"domain": "other"} for row in choice[105:108]]
    assert missed(108, choice) == ["solved where domain = choice"]
    assert missed(105, reason=lambda n: "too_long" if n == 124 else "chosen") == ["too_long"]
    assert misses(wtv1_board("dev"), picks(105), control, scrambled=picks(87)) == []
    assert misses(wtv1_board("dev"), picks(105), control, scrambled=picks(88)) == ["gain_surviving"]


@pytest.mark.parametrize(
    ("condition", "got"),
    [
        ({"measure": "accuracy", "where": {"domain": ["code", "math"]}}, 94 / 140),
        ({"measure": "left_default"}, 10 / 538),
        ({"measure": "gain", "against": "base", "where": {"domain": "code"}}, 6),
        ({"measure": "gain", "against": "random", "where": {"domain": "code"}}, 3),
        ({"measure": "errors"}, 0),
        ({"measure": "brier", "where": {"domain": "code"}}, 0.25),
        ({"measure": "gain_low"}, 4),
    ],
)
def test_other_measures(condition, got):
    rows = cvg1_board("dev")
    decisions = [Decision(index, "chosen", 0.5) for index in picks_with(rows, math=10)]
    measurer = Measurer(Scoreboard(Corpus.read(rows)), decisions, {}, None, False)
    assert measurer.check(Condition(**condition, at_least=0)).got == pytest.approx(got, abs=1 if got == 4 else 1e-6)
    assert not measurer.check(Condition(**condition, at_least=got + 1.5)).passed


def run_to_the_end(protocol):
    gate.freeze(protocol)
    results = [gate.run(protocol) for _ in range(3)]
    assert list(gate.status(protocol).stages.values()) == ["passed"] * 3
    assert all(result.report.exists() for result in results)
    return results


def test_the_cvg1_template_passes_every_stage(tmp_path, tiny):
    for part in ("train", "holdout", "development", "confirmation"):
        gate.seal(cvg1_board(part, 2 if part == "confirmation" else 1), tmp_path / "data", parts={part: 1})
    backbone = ("by_source = true }", f'by_source = true, backbone = "{tiny("encoder")}" }}')
    protocol = write_protocol(
        tmp_path, "cvg1", loss=("HuggingFaceTB/SmolLM2-135M-Instruct", tiny("llama")), backbone=backbone
    )
    evaluation = run_to_the_end(protocol)[1].evaluation
    assert (evaluation.method("selector").solved, evaluation.default) == (366, "base")
    assert {"base", "expert", "random choice", "loss", "router"} <= {method.name for method in evaluation.methods}


def test_the_wtv1_template_passes_every_stage(tmp_path, tiny, upstream):
    def opinion(prompt, text):  # Right on 105 of the 125, and only when the prompt is the candidate's own.
        number = prompt.split()[-1]
        return text.endswith(f"#### {number}") * (1 if number.isdigit() and int(number) < 105 else -1)

    for part in ("development", "train", "holdout"):
        gate.seal(wtv1_board(part), tmp_path / "data", parts={part: 1})
    backbone = ("by_source = true }", f'by_source = true, backbone = "{tiny("encoder")}" }}')
    protocol = write_protocol(
        tmp_path, "wtv1", judge=("Qwen/Qwen3.6-35B-A3B,nf4", upstream(judging(opinion)).url), backbone=backbone
    )
    assert [finding.got for finding in run_to_the_end(protocol)[0].findings] == [105, 1874, 236, 0]
    events = [(line["entry"]["event"], line["entry"].get("stage")) for line in lines(tmp_path / "data/ledger.jsonl")]
    assert events[6:] == [
        ("result", "causality"),
        ("trained", None),
        *((event, "verifier") for event in ("picked", "opened", "result")),
    ]


@pytest.fixture
def ship(tmp_path):
    gate.seal(
        make_board(500, strengths={"base": 0.6, "expert": 0.55}), tmp_path / "data", parts={"train": 1, "test": 1}
    )
    return write_protocol(tmp_path, "ship")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_seal(tmp_path):
    rows = make_board(120, sources=6)
    rows[1]["prompt"] = rows[0]["prompt"].upper()
    sealed = gate.seal([row | {"Answer": "x"} for row in rows], tmp_path, parts={"train": 2, "test": 1})
    train, test, labels = (lines(tmp_path / name) for name in ("train.jsonl", "test.jsonl", "test.sealed.jsonl"))
    assert (len(train), len(test), sum(sealed.outcomes.values()), len(sealed.outcomes)) == (80, 40, 80, 4)
    for field in ("source", "prompt"):
        assert {row[field].lower() for row in train}.isdisjoint(row[field].lower() for row in test)
    assert not any(f'"{name}"' in json.dumps(test) for name in ("gold", "correct", "Answer"))
    assert all("gold" in row for row in labels)
    with pytest.raises(InputError, match="already has a part"):
        gate.seal(rows, tmp_path, parts={"test": 1})


@pytest.mark.parametrize(
    ("change", "message"),
    [("prompt", "trains on 1 prompts"), ("source", "trains on the source"), (None, "no source to check")],
)
def test_freeze_refuses_overlap(ship, change, message):
    train, (test, *_) = lines(ship.parent / "data/train.jsonl"), lines(ship.parent / "data/test.jsonl")
    train[0] |= (
        {change: test[change].swapcase() if change == "prompt" else test[change]} if change else {"source": None}
    )
    save(ship.parent / "data/train.jsonl", train)
    with pytest.raises(InputError, match=message):
        gate.freeze(ship)


def test_a_copy_of_a_question_is_neither_trained_on_nor_reused(ship):
    data = ship.parent / "data"
    train, labels = lines(data / "train.jsonl"), lines(data / "test.sealed.jsonl")
    copies = [row | {"prompt": f"{row['prompt']} Think step by step."} for row in labels]
    save(data / "train.jsonl", [*train, copies[0] | {"source": train[0]["source"]}])
    with pytest.raises(InputError, match="trains on 1 prompts"):
        gate.freeze(ship)

    save(data / "train.jsonl", train)
    edit(ship, '"gain_low", at_least = 1', '"gain_low", at_least = 200')
    gate.freeze(ship)
    assert not gate.run(ship).passed
    gate.seal(copies, data, parts={"again": 1})
    edit(ship, 'name = "ship"', 'name = "again"')
    edit(ship, 'data = "data/test.jsonl"', 'data = "data/again.jsonl"')
    with pytest.raises(InputError, match="a variant is refused"):
        gate.freeze(ship)


def test_seal_keeps_copies_together_and_never_replaces_its_input(tmp_path):
    rows = make_board(40, sources=8)
    rows[1]["prompt"] = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": rows[0]["prompt"]}]
    for seed in range(4):
        gate.seal(rows, tmp_path / str(seed), parts={"train": 1, "test": 1}, seed=seed)
        sides = [{row["id"] for row in lines(tmp_path / f"{seed}/{name}.jsonl")} for name in ("train", "test")]
        assert any({"0-0", "0-1"} <= side for side in sides)
    for name in ("board.jsonl", "board.sealed.jsonl"):
        before = save(tmp_path / name, rows).read_bytes()
        with pytest.raises(InputError, match="already has a part"):
            gate.seal(tmp_path / name, tmp_path)
        assert (tmp_path / name).read_bytes() == before
        (tmp_path / name).unlink()


def test_a_gate_on_ratings_with_failed_generations(tmp_path):
    rows = [
        row_of(*({"text": f"#### {a}", "quality": q} for a, q in [(1, 2.0), (2, 7.5), (2, 7.5)]), prompt=f"Say {n}.")
        for n in range(20)
    ]
    rows[0] |= {"candidates": rows[0]["candidates"][1:], "generation_errors": [{"lineage": "a", "reason": "error"}]}
    gate.seal(rows, tmp_path)
    assert "quality" not in (tmp_path / "board.jsonl").read_text()
    measures = {"questions": 20, "accuracy": 7.5, "gain": 110, "mean_gain": 5.5, "mean_gain_low": 5.5, "win_rate": 1}
    conditions = ", ".join(f'{{ measure = "{name}", against = "a", at_least = 1 }}' for name in measures)
    (protocol := tmp_path / "p.toml").write_text(
        'name = "p"\nlineages = ["a", "b", "c"]\ndefault = "a"\nselectors.vote = {}\n[[stages]]\nname = "s"\n'
        f'data = "board.jsonl"\nselector = "vote"\nconditions = [{conditions}]'
    )
    gate.freeze(protocol)
    result = gate.run(protocol)
    assert [finding.got for finding in result.findings] == list(measures.values())
    assert re.search(r"run 20\d\d-\d\d-\d\d .* 20 questions of .*board\.jsonl", str(result))
    assert re.search(r"mean_gain against a +at least 1 +5\.5 +pass +mean quality", str(result))


@pytest.mark.parametrize(("got", "shown"), [(0.05004, "0.05004"), (0.0712345, "0.071"), (0.0500001, "0.0500001")])
def test_a_near_miss_shows_the_digits_that_make_it_one(got, shown):
    finding = Finding(
        measure="brier", against=None, where={}, bound=0.05, is_least=False, got=got, questions=9, passed=False
    )
    assert condition_rows([finding], "correct")[1][1:4] == ["at most 0.05", shown, "MISS"]


def test_freeze_refuses_counts_meant_for_another_board(ship):
    edit(ship, "at_least = 1 }", "at_least = 1, of = 538 }")
    with pytest.raises(InputError, match="out of 538, but 250 rows"):
        gate.freeze(ship)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("protocol.toml", "at_most = 2", "at_most = 3"),
        ("data/test.jsonl", "Adding", "Summing"),
        ("data/test.sealed.jsonl", "true", "false"),
        ("data/train.jsonl", "true", "false"),
        ("data/ship-results/candidate.selector/selector.json", '"margin": 0.01', '"margin": 0.02'),
    ],
)
def test_run_checks_the_hashes(ship, file, old, new):
    gate.freeze(ship)
    edit(ship.parent / file, old, new)
    with pytest.raises(InputError, match="changed since"):
        gate.run(ship)


def test_another_version_of_the_package_cannot_run_a_frozen_protocol(ship, monkeypatch):
    gate.freeze(ship)
    monkeypatch.setattr(workspace, "version", lambda name: "99.0")
    with pytest.raises(InputError, match="the version of tiebreak changed"):
        gate.run(ship)


def test_a_miss_closes_the_line(ship, cli):
    edit(ship, '"gain_low", at_least = 1', '"gain_low", at_least = 200')
    sibling = Path(shutil.copy(ship, ship.with_name("sibling.toml")))
    edit(sibling, 'name = "ship"', 'name = "sibling"')
    assert cli("gate", "run", ship).code == 2
    assert cli("gate", "freeze", ship).code == cli("gate", "freeze", sibling).code == 0
    missed = cli("gate", "run", ship)
    assert (missed.code, missed.out.count("MISS"), "at least 200" in missed.out) == (1, 1, True)
    assert "is closed" in cli("gate", "run", ship).err
    assert "a variant is refused" in cli("gate", "run", sibling).err
    edit(ship, "at_least = 200", "at_least = 1")
    assert "a variant of it is refused" in cli("gate", "freeze", ship).err
    edit(ship, 'name = "ship"', 'name = "again"')
    assert "a variant is refused" in cli("gate", "freeze", ship).err


@pytest.mark.parametrize(("dies_in", "state"), [("_pick", "open"), ("_score_stage", "opened")])
def test_a_crash(ship, monkeypatch, dies_in, state):
    gate.freeze(ship)
    with monkeypatch.context() as patches, pytest.raises(ZeroDivisionError):
        patches.setattr(running, dies_in, lambda *_: 1 / 0)
        gate.run(ship)
    assert gate.status(ship).stages == {"test": state}
    if state == "opened":  # The picks stand: they are not made again.
        monkeypatch.setattr(running, "_pick", None)
    assert gate.run(ship).passed


def test_two_runs_cannot_both_take_a_stage(ship):
    gate.freeze(ship)
    with held(ship.parent / "data"), pytest.raises(InputError, match="another run"):
        gate.run(ship)


@pytest.mark.parametrize(
    "tamper",
    [
        lambda rows: rows[:-1],
        lambda rows: rows[1:],
        lambda rows: [],
        lambda rows: [row.replace("true", "false") for row in rows],
    ],
)
def test_tampering_shows(ship, tamper):
    gate.freeze(ship)
    gate.run(ship)
    ledger = ship.parent / "data/ledger.jsonl"
    ledger.write_text("".join(tamper(ledger.read_text().splitlines(keepends=True))))
    with pytest.raises(InputError, match=r"ledger\.jsonl"):
        gate.status(ship)


def test_a_version_1_ledger_still_opens():
    status = gate.status(Path(__file__).parent / "data/gate-v1/protocol.toml")
    assert (status.stages, status.changed, status.entries) == ({"test": "passed"}, [], 4)


def test_a_version_1_ledger_knows_the_questions_that_it_opened():
    folder = Path(__file__).parent / "data/gate-v1"
    (record, *_), ledger = tiebreak.read(folder / "test.jsonl"), Ledger(folder)
    copy, other = (Record(prompt=text) for text in (f"{record.prompt} Think step by step.", f"{record.prompt} 1"))
    assert (list(ledger.openers([copy], "new").values()), ledger.openers([other], "new")) == ([True], {})


def test_a_judge_that_is_down_does_not_spend_the_stage(tmp_path, upstream):
    gate.seal([row_of({"text": "1", "correct": True}, {"text": "2", "correct": False})], tmp_path)
    healthy = judging(lambda *_: 0)
    judge = upstream(lambda request: healthy(request) if "2 + 2" in request.text else (503, {})).url
    stage = 'name = "s"\ndata = "board.jsonl"\nselector = "j"\nconditions = [{ measure = "solved", at_least = 1 }]'
    (protocol := tmp_path / "p.toml").write_text(
        f'name = "p"\nlineages = ["a", "b"]\ndefault = "a"\nselectors.j.judge = "{judge}"\n[[stages]]\n{stage}'
    )
    gate.freeze(protocol)
    with pytest.raises(tiebreak.ModelError, match="still sealed"):
        gate.run(protocol)
    assert gate.status(protocol).stages == {"s": "open"}
