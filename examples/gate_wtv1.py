"""WTV1 at small scale: three lineages revise a faulty draft, and the `wtv1` template judges them.

usage: python examples/gate_wtv1.py [FOLDER]
"""

import math

from gate_common import by_wording, roll_out, run_protocol, start

import tiebreak

HOST = "ibm-granite/granite-3.1-1b-a400m-instruct"
LINEAGES = {"dset": "HuggingFaceTB/SmolLM2-135M-Instruct", "gset": "HuggingFaceTB/SmolLM2-360M-Instruct", "iset": HOST}


def with_faulty_draft(row):
    gold = row["gold"]
    is_choice = gold.isalpha()
    wrong = f"({'B' if gold == 'A' else 'A'})" if is_choice else int(gold) + 3
    return row | {"draft": f"The answer is {wrong}.", "domain": "choice" if is_choice else row["domain"]}


def main():
    folder = start("wtv1")
    prompts = [with_faulty_draft(row) for row in by_wording([12, 12, 12, 12], seed=2)]
    roll_out(folder, prompts, LINEAGES, {"development": 1, "train": 2, "holdout": 1}, "iset")
    # The counts keep the original shares. They come from the part without labels.
    board = list(tiebreak.read(folder / "data" / "development.jsonl"))
    sizes = {
        (105, 125): sum(len({candidate.text for candidate in row.candidates}) > 1 for row in board),
        (1874, 1908): len(board),
        (220, 256): sum(row.domain == "choice" for row in board),
    }
    changes = {
        f"at_least = {count}, of = {total}": f"at_least = {math.ceil(size * count / total)}, of = {size}"
        for (count, total), size in sizes.items()
    }
    run_protocol(folder, "wtv1", changes | {"Qwen/Qwen3.6-35B-A3B,nf4": HOST})


if __name__ == "__main__":
    main()
