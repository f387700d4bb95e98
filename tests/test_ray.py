import os
import signal
from pathlib import Path

import pytest
from support import make_board
from support.scripted import judging

import tiebreak
from tiebreak.jobs import ray as on_ray


@pytest.fixture(scope="module")
def cluster():
    with on_ray.connected("local"):
        yield "local"


def test_ray_listens_on_loopback_alone(cluster):
    import ray

    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert "dashboard" not in ray._private.worker._global_node.all_processes


def test_a_killed_worker_loses_and_repeats_nothing(cluster, tmp_path):
    def lineage(messages):
        if messages[0]["content"] == "100" and os.getpid() != driver and not Path(marker).exists():
            Path(marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return messages[0]["content"][::-1]

    def rows(**options):
        records = tiebreak.generate([{"prompt": str(n)} for n in range(300)], {"f": lineage}, **options)
        return [record.model_dump(exclude={"candidates": {0: {"seconds"}}}) for record in records]

    driver, marker = os.getpid(), str(tmp_path / "killed")
    assert rows(ray=cluster) == rows()
    assert Path(marker).exists()


def test_a_row_that_always_kills_its_worker_is_named(cluster):
    def lineage(messages):
        if messages[0]["content"] == "2":
            os.kill(os.getpid(), signal.SIGKILL)
        return "fine"

    with pytest.raises(tiebreak.TiebreakError, match=r"row 3 \(id 'q2'\) killed a Ray worker 3 times"):
        list(tiebreak.generate([{"id": f"q{n}", "prompt": str(n)} for n in range(5)], {"f": lineage}, ray=cluster))


def test_a_client_address_is_refused_with_the_remedy():
    with pytest.raises(tiebreak.InputError, match="--ray auto"):
        tiebreak.select(make_board(1), ray="ray://127.0.0.1:10001")


def test_grade_and_score_give_the_local_rows(cluster, upstream, tmp_path):
    rows, judge = make_board(130), upstream(judging(lambda _, text: len(text) / 100)).url
    assert list(tiebreak.grade(rows, ray=cluster)) == list(tiebreak.grade(rows))
    assert list(tiebreak.score(rows[:9], judge, cache=False, ray=cluster)) == list(
        tiebreak.score(rows[:9], judge, cache=False)
    )
    with pytest.raises(tiebreak.InputError, match="field assessor"):
        list(tiebreak.grade([rows[0] | {"assessor": "nonsense"}], ray=cluster))


def test_a_stopped_driver_resumes(cluster, tiny, tmp_path, monkeypatch):
    prompts, output, sent = [{"prompt": str(n)} for n in range(70)], tmp_path / "out.jsonl", []
    in_order = on_ray._in_order

    def dying(rows, count):
        sent.append(count)
        for results in in_order(rows, count):
            yield results
            if len(sent) == 1:
                raise KeyboardInterrupt

    def run(**options):
        return tiebreak.generate(
            prompts, {"m": f"{tiny('llama')},precision=float32"}, decoding=tiebreak.Decoding(max_tokens=4), **options
        )

    monkeypatch.setattr(on_ray, "_in_order", dying)
    with pytest.raises(KeyboardInterrupt):
        run(ray=cluster).write(output)
    run(ray=cluster).write(output)
    assert sent == [2, 1]
    assert [r.candidates[0].text for r in tiebreak.read(output)] == [r.candidates[0].text for r in run()]
