"""What the two small gate runs share."""

import json
import logging
import sys
from pathlib import Path

import tiebreak

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
DECODING = tiebreak.Decoding(max_tokens=128)
"""As for the answers in this folder."""


def start(name):
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tiebreak").setLevel(logging.INFO)
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else f"out/{name}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def answered(lineages):
    """This folder's 600 questions and graded answers. `lineages` gives each model its name in the protocol."""
    texts = (Path(__file__).with_name(name).read_text() for name in ("train.jsonl", "test.jsonl"))
    rows = [json.loads(line) for text in texts for line in text.splitlines()]
    for row in rows:
        del row["generation"]
        row["candidates"] = [
            c | {"lineage": lineages[c["lineage"]]} for c in row["candidates"] if c["lineage"] in lineages
        ]
    return rows


def generated(path, prompts, lineages):
    if not path.exists():
        print(tiebreak.generate(prompts, lineages, decoding=DECODING).write(path))
    return tiebreak.read(path)


def sealed(folder, rows, parts, default):
    """The development part, without its labels."""
    if not (folder / "data").exists():
        print(tiebreak.gate.seal(rows, folder / "data", parts=parts, default=default))
    return list(tiebreak.read(folder / "data" / "development.jsonl"))


def run_protocol(folder, name, changes):
    """Fill in the template, freeze it, and run stages until one misses or none is left."""
    text, protocol = tiebreak.gate.template(name), folder / f"{name}.toml"
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    protocol.write_text(text)
    tiebreak.gate.freeze(protocol)
    while {"open", "picked", "opened"} & set(tiebreak.gate.status(protocol).stages.values()):
        result = tiebreak.gate.run(protocol)
        print(result.evaluation, result, sep="\n\n")
    print(tiebreak.gate.status(protocol))
