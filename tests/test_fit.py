import shutil
import subprocess

import numpy as np
import pytest
from support import COMMAND, ENCODER, make_board, row_of, save, wait_until

import tiebreak
from tiebreak import InputError
from tiebreak.learning import finetuning
from tiebreak.learning.fitting import fit_with
from tiebreak.records.io.reading import as_dataset

PAIR = {"ant": 0.6, "bee": 0.5}


def accuracy(selector, rows):
    picks = tiebreak.select(rows, selector)
    return np.mean([row["candidates"][pick.index]["correct"] for row, pick in zip(rows, picks, strict=True)])


def with_scores(rows, **noise):
    rng = np.random.default_rng(len(rows))
    for candidate in (c for row in rows for c in row["candidates"]):
        candidate["scores"] = {name: candidate["correct"] + rng.normal(0, spread) for name, spread in noise.items()}
    return rows


def test_a_saved_selector_is_the_fitted_one_and_holds_no_text_or_code(tmp_path):
    fitted, rows = tiebreak.fit(make_board(200), tmp_path / "s", method="light"), make_board(50, seed=5)
    picks = list(tiebreak.select(rows, tmp_path / "s"))
    assert picks == list(tiebreak.select(rows, fitted))
    assert all(0 < pick.p_correct < 1 for pick in picks)
    assert {pick.reason for pick in picks} >= {"chosen"}
    assert {path.suffix for path in (tmp_path / "s").iterdir()} == {".json", ".txt", ".safetensors", ".bin"}
    assert not any(
        b"guess at" in path.read_bytes() or b"What is" in path.read_bytes() for path in (tmp_path / "s").iterdir()
    )
    assert tiebreak.fit(make_board(200), method="light").fingerprint == fitted.fingerprint


@pytest.mark.parametrize(
    ("strengths", "rule"), [(dict.fromkeys("abcde", 0.7), "vote"), ({"a": 0.9, "b": 0.2}, "lineage")]
)
def test_when_there_is_nothing_to_learn_it_does_as_well_as_the_plain_rule(tmp_path, strengths, rule):
    rows = make_board(200, strengths=strengths, tell=0.5)
    fitted = tiebreak.fit(rows, tmp_path / "s", method="light")
    plain = tiebreak.select(rows, default="a", lineages=["a"] if rule == "lineage" else None)
    solved = np.mean([row["candidates"][pick.index]["correct"] for row, pick in zip(rows, plain, strict=True)])
    assert accuracy(fitted, rows) >= solved - 0.01
    bare = fit_with(as_dataset(rows), None, None, {"without": ["builtin"]})
    assert bare.rule == rule
    assert "Learning added nothing" in tiebreak.describe(bare)
    assert all(pick.p_correct is not None for pick in tiebreak.select(rows, tmp_path / "s"))


def test_scores_count_by_their_merit():
    train, test = (
        with_scores(make_board(400, seed=seed, strengths=PAIR, tell=0.5), good=0.5, useless=99) for seed in (0, 1)
    )
    selector = tiebreak.fit(train, method="light")
    good_alone = np.mean([max(row["candidates"], key=lambda c: c["scores"]["good"])["correct"] for row in test])
    assert accuracy(selector, test) > good_alone - 0.02
    del test[0]["candidates"][0]["scores"]["good"]
    test[0]["candidates"][1] |= {"lineage": "new", "text": "#### 0"}
    run = tiebreak.select(test[:1], selector)
    assert next(iter(run)).detail.endswith("missing lineage bee; unknown lineage new; missing score good")
    assert "1 questions: missing score good" in str(run.write("/dev/null"))


def test_prose_and_samples_of_one_model():
    def essays(seed):
        rows = make_board(200, seed=seed)
        for number, candidate in enumerate(c for row in rows for c in row["candidates"]):
            candidate |= {
                "lineage": "m",
                "text": candidate["text"].partition("The answer")[0] + f"An essay\nnumber {number} goes on",
            }
        return rows

    assert accuracy(tiebreak.fit(essays(0), method="light"), essays(1)) > 0.72


def test_only_a_selector_is_ever_replaced(tmp_path, light_selector):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="something other than a selector"):
        tiebreak.fit(make_board(9), tmp_path, method="light")
    tiebreak.fit(make_board(9), shutil.copytree(light_selector, tmp_path / "s"), method="light")
    assert not list((tmp_path / "s").glob("trees-*"))


@pytest.mark.parametrize("name", ["selector.json", "trees-3.txt", "linear.safetensors", "seen.bin"])
def test_a_damaged_selector(tmp_path, light_selector, name):
    path = shutil.copytree(light_selector, tmp_path / "s") / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        tiebreak.load(path.parent)


def test_a_selector_from_a_later_release(tmp_path):
    (tmp_path / "selector.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="newer tiebreak"):
        tiebreak.load(tmp_path)


@pytest.fixture(scope="module")
def critic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("critic")
    tiebreak.fit(make_board(300, strengths=PAIR), folder / "s", method="critic", by_source=True, cache=folder)
    return tiebreak.load(folder / "s", cache=False)


def test_the_critic_reads_only_the_prompt_and_one_answer(critic):
    assert critic.signals[-1].settings()["model"].startswith(f"{ENCODER}@")
    text = "Adding the two gives the total. The answer is 5."
    rows = [
        row_of(text, "#### 6"),
        row_of("Perhaps #### 7", "#### 5", {"text": text, "lineage": "ant", "scores": {"x": 9}}),
    ]
    one, other = tiebreak.select(rows, critic)
    assert one.scores[0] == pytest.approx(other.scores[2], abs=0.005)


def test_the_critics_risk_is_evidence_of_its_own(critic):
    rows = make_board(400, seed=3, strengths=PAIR)
    result = tiebreak.evaluate(rows, selector=critic)
    assert result.verdict == "selector"
    assert result.risk.flagged_accuracy < result.risk.others_accuracy - 0.1
    picks = sorted((pick.p_correct, pick.risk) for pick in tiebreak.select(rows, critic) if pick.risk is not None)
    assert np.abs(np.diff([risk for _, risk in picks])).max() > 0.5


@pytest.mark.parametrize(
    ("family", "tune"), [("encoder", "whole"), ("encoder", "lora"), ("llama", "lora"), ("llama", "frozen")]
)
def test_backbones(tiny, tmp_path, family, tune):
    rows = make_board(60, strengths=PAIR)
    fitted = tiebreak.fit(rows, tmp_path / "s", method="critic", backbone=tiny(family), tune=tune, epochs=1)
    picks = list(tiebreak.select(rows[:9], tmp_path / "s", cache=False))
    assert [pick.p_correct for pick in picks] == pytest.approx(
        [pick.p_correct for pick in tiebreak.select(rows[:9], fitted)], abs=0.02
    )
    assert len(list((tmp_path / "s").glob("critic-*"))) == (0 if tune == "frozen" else 2)
    starts = fitted.signals[-1].score([("?", start + " and on" * 60) for start in ("Yes", "No!")])
    assert not np.array_equal(*starts)


def test_changed_backbone_weights_are_noticed(tiny, tmp_path):
    backbone = shutil.copytree(tiny("encoder"), tmp_path / "backbone")
    tiebreak.fit(make_board(60), tmp_path / "s", method="critic", backbone=str(backbone))
    (backbone / "model.safetensors").write_bytes(b"other")
    with pytest.raises(InputError, match="have changed since"):
        tiebreak.load(tmp_path / "s")


def test_training_resumes_to_the_same_weights(tiny, tmp_path, monkeypatch):
    def fitted(cache):
        selector = tiebreak.fit(
            make_board(40), method="critic", backbone=tiny("encoder"), tune="whole", epochs=1, cache=tmp_path / cache
        )
        return selector.signals[-1].files()

    loss, calls = finetuning._loss, []

    def dying(*arguments):
        calls.append(1)
        if len(calls) == 10:
            raise KeyboardInterrupt
        return loss(*arguments)

    whole = fitted("one")
    monkeypatch.setattr(finetuning, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(finetuning, "_loss", dying)
    with pytest.raises(KeyboardInterrupt):
        fitted("two")
    assert fitted("two") == whole
    assert len(calls) <= 40 + 8


def test_full_leaves_out_a_model_that_adds_nothing(tiny, tmp_path):
    rows = with_scores(make_board(200, strengths=PAIR, tell=0.5), good=0.5)
    fitted = tiebreak.fit(rows, tmp_path / "s", backbone=tiny("llama"))
    assert (fitted.rule, tiebreak.load(tmp_path / "s").uses_local_model) == ("learned", False)


def test_full_keeps_a_model_that_sees_what_the_surface_cannot(tmp_path):
    """Every word is new at test time, so only a model that knows words can tell the animals from the tools."""
    animals = """dog horse tiger rabbit goat whale mouse eagle sheep camel zebra otter
    wolf shark pigeon lizard monkey bear deer frog""".split()
    tools = """hammer saw drill wrench chisel shovel pliers ladder rake spanner axe trowel
    clamp mallet file lathe hoe crowbar vise anvil""".split()

    def board(part):
        pairs = [(animal, tool) for animal in animals[part] for tool in tools[part]]
        sides = [[{"text": animal, "correct": True}, {"text": tool, "correct": False}] for animal, tool in pairs]
        order = np.random.default_rng(0).choice([1, -1], len(sides))
        return [row_of(*side[:: order[n]], prompt=f"Which? {part.start} {n}") for n, side in enumerate(sides)]

    tiebreak.fit(board(slice(0, 12)), tmp_path / "s", method="full")
    assert tiebreak.load(tmp_path / "s").uses_local_model
    assert accuracy(tmp_path / "s", board(slice(12, 20))) > 0.7


def test_the_router_reads_only_the_prompt():
    def board(seed):
        topics = ["Integrate the polynomial number {}.", "Who painted the fresco number {}?"]
        return [
            row_of(
                *({"text": f"#### {side}", "correct": side == n % 2} for side in range(2)),
                prompt=topics[n % 2].format(seed + n),
            )
            for n in range(60)
        ]

    router = tiebreak.fit(board(0), method="router")
    assert accuracy(router, board(100)) == 1
    one, other = tiebreak.select(
        [row_of(*texts, prompt="Who?") for texts in (("#### 1", "#### 2"), ("Perhaps 9", "No"))], router
    )
    assert one.scores == other.scores


def test_a_killed_fit_keeps_its_model_passes_and_the_old_selector(tiny, tmp_path, light_selector):
    folder, cache = shutil.copytree(light_selector, tmp_path / "s"), tmp_path / "cache" / "results-v2.sqlite"
    data = save(tmp_path / "rows.jsonl", make_board(3000))
    with subprocess.Popen(
        [*COMMAND, "fit", data, "-o", folder, "--backbone", tiny("llama")], stderr=subprocess.DEVNULL
    ) as process:
        wait_until(lambda: cache.exists() and cache.stat().st_size > 150_000)
        process.kill()
    assert tiebreak.load(folder).fingerprint == tiebreak.load(light_selector).fingerprint
    assert tiebreak.fit(make_board(32), method="critic", backbone=tiny("llama")).usage.calls == 1, "to find its width"
