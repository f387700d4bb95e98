"""The Python program that a reply amounts to: its final version, with the helpers and the preamble that it needs."""

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator

from tiebreak.answers.code import code_blocks, defined_names, indentations, parse_python, program_parts
from tiebreak.grading.suite import is_stub

MOST_CUTS = 8
READS_INPUT = re.compile(r"\binput\s*[(=]|\bstdin\b|\b(?:open|read)\(0\b|\bfileinput\b")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


def _pieces(body: str) -> list[str]:
    """The reply's code. With no fence, what it all amounts to is for the parser to say."""
    if code_blocks(body):
        return program_parts(body) or [block.source for block in code_blocks(body)]
    bare = body.partition("\n```")[0]
    is_whole = bare.lstrip("\n")[:1].isspace() or any(map(parse_python, indentations(bare)))
    return [bare] if is_whole else program_parts(body) or [bare]


def closed(preamble: str) -> str:
    """The preamble as a program of its own. It may end on a signature with no body."""
    return preamble if parse_python(preamble) else f"{preamble.rstrip()}\n{_body_indent(preamble)}pass"


def assemble(body: str, preamble: str, wanted: set[str]) -> str | None:
    """None if the final program is not Python. `wanted` holds the names that the tests use."""
    sources = _pieces(body)
    # A version that the reply breaks off in is unfinished, so the one before it stands.
    is_cut = [source is sources[-1] and body.rstrip().endswith(source.rstrip()) for source in sources]
    trees = [_parsed(source, preamble, wanted, cut) for source, cut in zip(sources, is_cut, strict=True)]
    answers = [n for n, tree in enumerate(trees) if (tree or not is_cut[n]) and _solves(sources[n], tree, wanted)]
    final = answers[-1] if answers else max((n for n, tree in enumerate(trees) if tree), default=0)
    if trees[final] is None:
        return None
    given = parse_python(closed(preamble))
    statements = given.body if given else []
    tested = {s.name for tree in trees if tree for s in tree.body if isinstance(s, _DEFINITIONS)} & wanted
    for place, tree in enumerate(trees):
        if tree and place == final:
            statements += _without_demonstration(tree.body, tested)
        elif tree:
            needs_imports = place < final and place not in answers
            kept = (s for s in tree.body if not (_is_display(s) or (isinstance(s, ast.FunctionDef) and is_stub(s))))
            statements += (
                s if isinstance(s, _IMPORTS) and (needs_imports or _is_future(s)) else _optional(s) for s in kept
            )
    return _source(statements)


def assemble_script(body: str, preamble: str) -> str | None:
    """The last piece that does something when it is run, after what the other pieces define."""
    sources = [textwrap.dedent(source) for source in _pieces(body)]
    bodies = [tree.body if (tree := parse_python(source)) else None for source in sources]
    quiet = (*_DEFINITIONS, *_IMPORTS, ast.Assign)
    final = max(
        (n for n, piece in enumerate(bodies) if piece and not all(isinstance(s, quiet) for s in piece)), default=-1
    )
    if (main := bodies[final]) is None:
        return None
    given = parse_python(closed(preamble))
    helpers = (s for piece in bodies[:final] for s in piece or () if isinstance(s, quiet))
    kept = [s for s in helpers if not (isinstance(s, ast.Assign) and READS_INPUT.search(_source([s]) or ""))]
    return _source([*(given.body if given else ()), *(s if _is_future(s) else _optional(s) for s in kept), *main])


def _source(statements: list[ast.stmt]) -> str | None:
    try:
        return ast.unparse(ast.Module(sorted(statements, key=lambda statement: not _is_future(statement)), []))
    except RecursionError:
        return None


def _solves(source: str, tree: ast.Module | None, wanted: set[str]) -> bool:
    """Whether a piece is a version of what the tests call, and more than its signature."""
    if tree is None:
        return bool(defined_names(source) & wanted)
    definitions = (s for s in tree.body if isinstance(s, _DEFINITIONS) and s.name in wanted)
    return any(not (isinstance(s, ast.FunctionDef) and is_stub(s)) for s in definitions)


def _parsed(source: str, preamble: str, wanted: set[str], is_cut: bool) -> ast.Module | None:
    """A piece as a program, or as the rest of the preamble. Whatever broken text it runs on into is left off."""
    ends = [match.start() for match in re.finditer(r"\n(?=[^\s#])", source)]
    for end in [len(source), *reversed(ends[-MOST_CUTS:]), *ends[:1]]:
        if not is_cut and defined_names(source[end:]) & wanted:
            break
        for reading in _readings(source[:end], preamble, wanted):
            if (tree := parse_python(reading)) and _compiles(tree):
                return tree
    return None


def _readings(source: str, preamble: str, wanted: set[str]) -> Iterator[str]:
    alone = textwrap.dedent(source)
    is_whole = wanted.intersection(re.findall(r"^(?:async def|def|class) (\w+)(?!\w|\(self)", alone, re.M))
    if preamble.strip() and not is_whole and source.lstrip("\n")[:1].isspace():
        yield f"{preamble.rstrip()}\n{source}"
    yield alone
    if preamble.strip():
        yield preamble + source
        indent = _body_indent(preamble)
        yield f"{preamble.rstrip()}\n{indent}{source}"
        yield from (f"{preamble.rstrip()}\n{textwrap.indent(body, indent)}" for body in indentations(source))


def _body_indent(preamble: str) -> str:
    """The indent of the last function's body."""
    header, indent = "", ""
    for line in preamble.splitlines():
        margin = line[: len(line) - len(line.lstrip())]
        if line.lstrip().startswith(("def ", "async def ", "class ")):
            header, indent = margin, ""
        elif line.strip() and len(margin) > len(header):
            indent = min(indent or margin, margin, key=len)
    return indent or f"{header}    "


def _compiles(tree: ast.Module) -> bool:
    """The parser alone accepts a `return` outside any function."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(tree, "program", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def _without_demonstration(statements: list[ast.stmt], tested: set[str]) -> Iterator[ast.stmt]:
    """A reply's own trial of its function is no part of the answer, so its failure is not the answer's."""
    shown = {*tested, "input", "stdin", "argv", "unittest", "doctest", "pytest"}
    for statement in statements:
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        used = {node.id for node in names} | {n.attr for n in ast.walk(statement) if isinstance(n, ast.Attribute)}
        if isinstance(statement, _DEFINITIONS) and used & shown and statement.name not in tested:
            shown.add(statement.name)
        if isinstance(statement, _DEFINITIONS + _IMPORTS) or not used & shown:
            yield statement
        elif not _is_display(statement):
            shown.update(node.id for node in names if isinstance(node.ctx, ast.Store))
            yield _optional(statement)


def _is_display(statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    is_print = isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id == "print"
    return is_print or isinstance(statement, ast.Assert)


def _is_future(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"


def _optional(statement: ast.stmt) -> ast.stmt:
    return ast.Try([statement], [ast.ExceptHandler(None, None, [ast.Pass()])], [], [])
