import shutil
import subprocess

import numpy as np
import pytest
from support import COMMAND, ENCODER, make_board, row_of, save, wait_until
from test_fit import PAIR, accuracy, with_scores

import tiebreak
from tiebreak import InputError
from tiebreak.answers.question import Question
from tiebreak.learning import finetuning
from tiebreak.learning.corpus import Corpus
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.outcomes import OUTCOMES, outcome, question_weights
from tiebreak.records.record import Record
from tiebreak.signals.critic import Critic
from tiebreak.signals.pooling import MOST_MATCHED, Parts, parts_of, pooled
from tiebreak.signals.probe import Probe

CHOICE = row_of(
    "Twice 21 makes 42 apples in all, so the answer is (B).",
    "(A)",
    prompt="Twice 21?\n(A) 12\n(B) 42 apples",
    draft="It is 12.",
)


def question(row):
    return Question.of(Record.model_validate(row))


def reading(signal, row):
    return np.array(signal.compute([question(row)])[0])


@pytest.fixture(scope="module")
def critic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("critic")
    tiebreak.fit(make_board(300, strengths=PAIR), folder / "s", method="critic", by_source=True, cache=folder)
    return tiebreak.load(folder / "s", cache=False)


def test_the_critic_is_a_model_alone_that_sees_no_other_answer(critic):
    (probe,) = critic.signals
    assert probe.settings()["model"].startswith(f"{ENCODER}@")
    assert {name.partition(".")[0] for name in critic.ranker.linear.columns} == {"1", "probe"}
    text = "Adding the two gives the total. The answer is 5."
    rows = [
        row_of(text, "#### 6"),
        row_of("Perhaps #### 7", "#### 5", {"text": text, "lineage": "ant", "scores": {"x": 9}}),
    ]
    one, other = tiebreak.select(rows, critic)
    assert one.scores[0] == pytest.approx(other.scores[2], abs=0.005)


def test_all_four_outcomes_reach_training_and_count_alike(tiny):
    data = TrainingSet.of(
        Corpus.read(make_board(80, strengths=PAIR)), {"method": "critic", "backbone": tiny("encoder")}
    )
    weights = question_weights(data, data.policy, balanced=data.recipe.preset.balanced)
    outcomes = np.array([outcome(row.labels, 0) for row in data.rows])
    assert [weights[outcomes == name].sum() for name in OUTCOMES] == pytest.approx([20] * 4)
    assert not np.isnan(data.table.select(["probe.state_0"])).any()


def test_the_critic_can_learn_what_only_the_draft_shows(tiny):
    def board(seed):
        rng = np.random.default_rng(seed)
        pairs = [(rng.choice(10, 2, replace=False).tolist(), rng.integers(2)) for _ in range(80)]
        return [
            row_of(
                *(
                    {"text": f"The answer is {digit}.", "correct": bool(side == right)}
                    for side, digit in enumerate(digits)
                ),
                prompt=f"Check {'ab'[seed] * (n // 9 + 1)} {'xy'[seed] * (n % 9 + 1)}.",
                draft=f"I get {digits[right]}.",
            )
            for n, (digits, right) in enumerate(pairs)
        ]

    assert accuracy(tiebreak.fit(board(0), method="critic"), board(1)) > 0.9


def test_a_reply_is_read_in_parts_and_none_of_it_is_lost():
    long, bare = parts_of(question(CHOICE))
    assert long.working + long.statement == CHOICE["candidates"][0]["text"]
    assert (long.draft, long.statement.endswith("answer is (B)."), long.answer) == ("It is 12.", True, "42 apples")
    assert bare[2:] == ("(A)", "", "12")


def test_token_states_cover_each_part_over_many_windows(tiny):
    encoder = Probe(f"{tiny('encoder')},precision=float32", reads="parts")._encoder
    texts = [Parts("p" * 70, "", "w" * 100, "s" * 5, "a"), Parts("", "", "", "", "")]
    long, empty = encoder.token_states(texts)
    assert [len(part) for part in long] == [70, 0, 100, 5, 1]
    assert np.isnan(pooled(empty)).all()
    (changed,) = encoder.token_states([texts[0]._replace(prompt="q" + "p" * 69)])
    assert not np.allclose(changed[0][0], long[0][0], atol=0.01)
    assert changed[4] == pytest.approx(long[4], abs=1e-5), "the last window is as it was, whatever the batch"


def test_the_means_cover_what_is_too_far_back_to_be_matched():
    working = np.zeros((4 * MOST_MATCHED, 2), dtype=np.float32)
    working[:MOST_MATCHED, 0] = working[MOST_MATCHED:, 1] = 1
    nothing = working[:0]
    assert pooled([nothing, nothing, working, nothing, nothing])[-8:-4].tolist() == [0.25, 0.75, 0, 1]


# Saved selectors hold weights on these values. To change one, raise its signal's version or add a setting.
# Each is the first candidate's first value, its last, and a weighted sum of them all.
EXPECTED = {
    ("probe", 1, "encoder", "whole"): [-0.2598, -0.009, -3.3495],
    ("probe", 1, "encoder", "ending"): [-0.2628, -0.009, -3.4337],
    ("probe", 1, "encoder", "prompt"): [-0.0619, -0.3308, -3.3137],
    ("probe", 1, "encoder", "parts"): [0.6498, -0.0096, -0.1973],
    ("probe", 1, "llama", "whole"): [6.1145, 0.1008, 2.4342],
    ("probe", 1, "llama", "ending"): [6.1236, 0.1136, 2.2232],
    ("probe", 1, "llama", "prompt"): [5.7528, 0.1411, -1.9162],
    ("probe", 1, "llama", "parts"): [6.1234, 0.099, 2.5658],
    ("critic", 1, "encoder", "whole"): [-0.1952, -0.1952, -0.1952],
    ("critic", 1, "encoder", "ending"): [-0.2085, -0.2085, -0.2085],
    ("critic", 1, "encoder", "parts"): [-0.1922, -0.1922, -0.1922],
}


def seeded_critic(model, **settings):
    import torch
    from safetensors.torch import save

    from tiebreak.models.local.critic import CriticNetwork

    untrained = Critic(model, **settings)
    shapes = {name: x.shape for name, x in CriticNetwork(untrained.model, lora=True).trained().items()}
    tensors = {name: 0.1 * torch.arange(1.0, shape.numel() + 1).sin().reshape(shape) for name, shape in shapes.items()}
    return Critic(model, **settings, files=[save(tensors)])


def summary(tiny, name, family, reads):
    model = f"{tiny(family)},precision=float32"
    signal = Probe(model, reads=reads) if name == "probe" else seeded_critic(model, lora=True, reads=reads)
    long = CHOICE | {"candidates": [{"text": "First I think. " * 20 + CHOICE["candidates"][0]["text"]}]}
    (values,) = reading(signal, long)
    assert len(values) == len(signal.columns)
    return signal.version, [values[0], values[-1], values @ np.cos(np.arange(len(values)))]


@pytest.mark.parametrize(("name", "version", "family", "reads"), EXPECTED)
def test_values(tiny, name, version, family, reads):
    expected = pytest.approx(EXPECTED[name, version, family, reads], abs=0.002)
    assert summary(tiny, name, family, reads) == (version, expected)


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
    (signal,) = fitted.signals
    assert not np.array_equal(*reading(signal, row_of(*(start + " and on" * 60 for start in ("Yes", "No!")))))
    drafted = [reading(signal, row_of("#### 1", draft=draft))[0, -1] for draft in ("Yes", "No!")]
    assert drafted[0] != drafted[1]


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
        [*COMMAND, "fit", data, "-o", folder, "--method", "critic", "--backbone", tiny("llama")],
        stderr=subprocess.DEVNULL,
    ) as process:
        wait_until(lambda: cache.exists() and cache.stat().st_size > 150_000)
        process.kill()
    assert tiebreak.load(folder).fingerprint == tiebreak.load(light_selector).fingerprint
    assert tiebreak.fit(make_board(32), method="critic", backbone=tiny("llama")).usage.calls == 1, "to find its width"
