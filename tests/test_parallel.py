import os
import subprocess
import sys

import pytest
from support import COMMAND, make_board, save, wait_until

from tiebreak import TiebreakError
from tiebreak.parallel import batched
from tiebreak.records.io.overwriting import claimed

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1
needs_forks = pytest.mark.skipif(CORES < 2, reason="nothing is forked here")


def printed(*arguments, on):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.check_output(command, preexec_fn=lambda: os.sched_setaffinity(0, on))


def test_a_batch_ends_at_its_size_or_its_load():
    assert list(batched(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert list(batched([1, 9, 1, 20, 1], 4, lambda item: item / 10)) == [[1, 9], [1, 20], [1]]
    assert list(batched([], 2)) == []


@needs_forks
@pytest.mark.parametrize(("pages", "forks"), [(1 << 40, True), (1 << 10, False)])
def test_it_forks_only_while_there_is_memory_to_spare(pages, forks):
    program = f"""
import os
from tiebreak.parallel import map_in_forks
os.sysconf = lambda name, real=os.sysconf: {pages} if name == "SC_PHYS_PAGES" else real(name)
print(os.getpid() not in list(map_in_forks(lambda _: os.getpid(), range(4))))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == str(forks)


@needs_forks
def test_results_are_the_same_on_one_core_and_on_all(tmp_path):
    rows, every = save(tmp_path / "rows.jsonl", make_board(700, tell=0.7)), os.sched_getaffinity(0)
    results = []
    for allowed in ({min(every)}, every):
        selector = tmp_path / f"selector-{len(allowed)}"
        printed("fit", rows, "-o", selector, on=allowed)
        table = printed("evaluate", rows, on=allowed).split(b"\n\n")[1]
        results.append((table, printed("select", rows, "--selector", selector, "--explain", on=allowed)))
    assert results[0] == results[1]
    assert (b"selector" in results[0][0], results[0][1].count(b"\n")) == (True, 700)


@needs_forks
def test_a_killed_runs_workers_do_not_keep_its_output(tmp_path):
    output, rows = tmp_path / "picks.jsonl", save(tmp_path / "rows.jsonl", make_board(256 * (CORES + 3)))

    def has_workers():
        with open(f"/proc/{run.pid}/task/{run.pid}/children") as children:
            return bool(children.read())

    def is_free():
        try:
            with claimed(output):
                return True
        except TiebreakError:
            return False

    with subprocess.Popen([*COMMAND, "select", "-", "-o", output], stdin=subprocess.PIPE) as run:
        run.stdin.write(rows.read_bytes())
        run.stdin.flush()
        wait_until(has_workers)
        assert not is_free()
        run.kill()
    wait_until(is_free, 20)
