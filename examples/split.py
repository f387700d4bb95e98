"""Writes the examples as answers usually arrive: one file a model, with no labels, and the gold answers apart.

It takes both parts, or those that are named, as in `split.py train`.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

parts = [Path(__file__).with_name(f"{part}.jsonl") for part in sys.argv[1:] or ["train", "test"]]
rows = [json.loads(line) for part in parts for line in part.read_text(encoding="utf-8").splitlines()]

files = defaultdict(list)
for row in rows:
    question = {"id": row["id"], "prompt": row["prompt"]}
    files["gold.jsonl"].append(question | {"gold": row["gold"]})
    for candidate in row["candidates"]:
        reply = {"response": candidate["text"], "finish_reason": candidate["finish_reason"]}
        files[f"answers/{candidate['lineage']}.jsonl"].append(question | reply)

Path("answers").mkdir(exist_ok=True)
for name, lines in files.items():
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
