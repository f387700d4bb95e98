import shutil
import subprocess

import numpy as np
import pytest
from support import COMMAND, ENCODER, make_board, row_of, save, wait_until
from test_fit import PAIR, accuracy, with_scores

import tiebreak
from tiebreak import InputError
from tiebreak.learning import finetuning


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
