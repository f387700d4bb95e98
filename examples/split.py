"""Writes train.jsonl as answers usually arrive: one file a model, with no labels, and the gold answers apart."""

import json
from collections import defaultdict
from pathlib import Path

files = defaultdict(list)
for line in Path(__file__).with_name("train.jsonl").read_text(encoding="utf-8").splitlines():
    row = json.loads(line)
    question = {"id": row["id"], "prompt": row["prompt"]}
    files["gold.jsonl"].append(question | {"gold": row["gold"]})
    for candidate in row["candidates"]:
        reply = {"response": candidate["text"], "finish_reason": candidate["finish_reason"]}
        files[f"answers/{candidate['lineage']}.jsonl"].append(question | reply)

Path("answers").mkdir(exist_ok=True)
for name, rows in files.items():
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
