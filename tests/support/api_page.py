"""Writes the reference part of docs/api.md from the public functions' docstrings and the shared options."""

import ast
import inspect
import re
import textwrap
from typing import get_args

import tiebreak
from tiebreak import options

MARKER = "<!-- `make docs` writes what follows from the docstrings and from options.py. -->\n"
VERBS = "read generate grade label score evaluate write_report fit describe load select export write serve create_app"
GROUPS = [options.Reading, options.Evidence, options.Fitting, options.Evaluating, options.Picking]


def callables():
    names = [*VERBS.split(), "check_signal", "Decoding"]
    gates = {f"gate.{name}": getattr(tiebreak.gate, name) for name in ("seal", "template", "freeze", "run", "status")}
    return {name: getattr(tiebreak, name) for name in names} | gates


def parsed(function):
    """A docstring in Google's style: its text, each parameter's description, and what is returned."""
    text, _, returns = (inspect.getdoc(function) or "").partition("\n\nReturns:\n")
    text, _, arguments = text.partition("\n\nArgs:\n")
    described = re.findall(r"^    \**(\w+): (.*(?:\n        .*)*)", arguments, re.M)
    return text, {name: " ".join(meaning.split()) for name, meaning in described}, " ".join(returns.split())


def annotations(function):
    """Each parameter's type as the source spells it, where `inspect` would expand every alias."""
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    if inspect.isclass(function):
        return {each.target.id: ast.unparse(each.annotation) for each in node.body if isinstance(each, ast.AnnAssign)}
    return {each.arg: ast.unparse(each.annotation) for each in ast.walk(node.args) if isinstance(each, ast.arg)}


def table(*rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def section(name, function):
    text, described, returns = parsed(function)
    types, parameters = annotations(function), inspect.signature(function).parameters.values()
    plain = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    rows = []
    for parameter in parameters:
        shown, kind, meaning = parameter.name, types[parameter.name], described[parameter.name]
        if group := re.fullmatch(r"Unpack\[(\w+)\]", kind):
            names = ", ".join(f"`{option}`" for option in options.flags(getattr(options, group[1])))
            rows.append([f"`**{shown}`", "[Options](#options)", f"{meaning} They are {names}."])
        else:
            stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
            rows.append([f"`{stars}{shown}`", f"`{kind}`", meaning])
    parts = [f"### {name}", f"`tiebreak.{name}{plain}`", text, table(["Parameter", "Type", "Meaning"], *rows)]
    return "\n\n".join([*parts, f"**Returns:** {returns}"] if returns else parts)


def shared_options():
    rows = {}
    for name, flag in (item for group in GROUPS for item in options.flags(group).items()):
        value = flag.metavar or "|".join(get_args(flag.choices))
        spelling = f"--{(flag.name or name).replace('_', '-')} {value}".strip()
        rows[name] = [f"`{name}`", f"`{spelling}`", flag.help]
    return table(["Keyword", "On the command line", "Meaning"], *rows.values())


def reference():
    sections = [section(name, function) for name, function in callables().items()]
    return "\n\n".join([MARKER + "\n## Functions", *sections, "## Options", shared_options()]) + "\n"
