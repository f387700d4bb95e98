"""WTV1 at small scale: a host judges three models' answers, given the question and a small model's draft.

usage: python examples/gate_wtv1.py [FOLDER]
"""

import math

from gate_common import GRANITE, answered, generated, run_protocol, sealed, start

LINEAGES = {"smollm2-360m": "dset", "granite-1b-a400m": "gset", "smollm2-1.7b": "iset"}
DRAFTER = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = 288


def main():
    folder = start("wtv1")
    rows = answered(LINEAGES)[:QUESTIONS]
    drafts = generated(folder / "drafts.jsonl", [{"prompt": row["prompt"]} for row in rows], {"draft": DRAFTER})
    for row, draft in zip(rows, drafts, strict=True):
        row |= {"draft": draft.candidates[0].text, "domain": "choice" if row["gold"].isalpha() else row["domain"]}
    board = sealed(folder, rows, {"development": 1, "train": 2, "holdout": 1}, "iset")
    # The counts keep the original shares.
    sizes = {
        (105, 125): sum(len({candidate.text for candidate in row.candidates}) > 1 for row in board),
        (1874, 1908): len(board),
        (220, 256): sum(row.domain == "choice" for row in board),
    }
    changes = {
        f"at_least = {count}, of = {total}": f"at_least = {math.ceil(size * count / total)}, of = {size}"
        for (count, total), size in sizes.items()
    }
    run_protocol(folder, "wtv1", changes | {"Qwen/Qwen3.6-35B-A3B,nf4": GRANITE})


if __name__ == "__main__":
    main()
