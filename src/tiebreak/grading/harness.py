"""Runs inside the sandbox, without tiebreak: the program, then its tests. It reports a pass only at their end."""

import ast
import builtins
import json
import os
import re
import resource
import sys
import types
from typing import Any

# Most tests need none of the slower modules, so each is imported where it is used.
PROGRAM_NAMES = ("program", "solution", "submission", "candidate", "main")
"""What tests may import the program as."""


class Unusable(Exception):
    """The tests cannot be run, whatever the program."""


def main() -> None:
    job = json.load(sys.stdin)
    packages, sys.argv = sys.argv[1:], ["program"]
    sys.path += packages
    report, silence = os.dup(1), os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(silence, stream)
    limits = {"AS": 2 << 30, "CPU": job["seconds"], "NPROC": 16, "FSIZE": 16 << 20, "NOFILE": 256, "CORE": 0}
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    write, leave, outcome = os.write, os._exit, job["secret"]
    try:
        if job["cases"] and (job["form"] == "script" or not job["entry_point"]):
            _run_script(job["program"], json.loads(job["cases"]), packages)
        else:
            _run_module(job)
    except Unusable as problem:
        outcome = f"{job['secret']} {problem}"
    except BaseException as error:
        missing = re.search(r"No module named '(\w+)'", str(error))
        outcome = f"{job['secret']} the sandbox lacks the module {missing[1]}" if missing else ""
    write(report, outcome.encode())
    leave(0)


def _run_module(job: dict[str, Any]) -> None:
    module = types.ModuleType("program")
    scope = vars(module)
    sys.modules.update(dict.fromkeys(PROGRAM_NAMES, module))
    if job["form"] == "nothing":
        scope.update(__builtins__=_Stubs(vars(builtins)), __getattr__=_Stubs().__missing__)
    exec(compile(job["program"], "program", "exec"), scope)
    # Tests may sit under a main guard, which must run; a candidate's own demonstration must not.
    module.__name__, sys.modules["__main__"] = "__main__", module
    if job["source"]:
        _run_source(job["source"], module, job["entry_point"])
    if job["doctests"]:
        _run_doctests(job["doctests"], scope)
    for given, expected in json.loads(job["cases"] or "[]"):
        assert _answers(_entry(job["entry_point"], scope), given, expected)


class _Stubs(dict[str, Any]):
    """Any name that the tests ask for is a function that does nothing, or a class of such methods."""

    def __missing__(self, name: str) -> Any:
        if re.match(r"__|pytest|(?:setup|teardown)_?(?:module|function)?$", name, re.I):  # Test runners look for these.
            raise AttributeError(name)

        def nothing(*_: Any, **__: Any) -> None:
            return None

        return (
            type(name, (), {"__init__": nothing, "__getattr__": lambda *_: nothing}) if name[0].isupper() else nothing
        )


def _entry(name: str | None, scope: dict[str, Any]) -> Any:
    if name is None:
        raise Unusable("the tests take a function, and no entry_point names it")
    is_method = name not in scope and hasattr(scope.get("Solution"), name)
    return getattr(scope["Solution"](), name) if is_method else eval(name, scope)


def _run_source(source: str, module: types.ModuleType, entry_point: str | None) -> None:
    """Plain assertions, and then every test that the source defines and has not run."""
    tree, scope, started = ast.parse(source), vars(module), set[str]()
    tests = [node for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    tests = [test for test in tests if test.name.startswith("test") or test.name == "check"]
    for test in tests:
        test.body.insert(0, ast.parse(f"__started__({test.name!r})").body[0])
    scope["__started__"] = started.add
    _prepare(source, scope)
    try:
        exec(compile(tree, "tests", "exec"), scope)
    except SystemExit as ending:  # As in `sys.exit(pytest.main())`. The program's own exit is no pass.
        import traceback

        files = {frame.f_code.co_filename for frame, _ in traceback.walk_tb(ending.__traceback__)}
        assert not ending.code and "program" not in files

    waiting = [test for test in tests if test.name not in started]
    checks = [test for test in waiting if test.name == "check" or _required(test) == ["candidate"]]
    functions = [test for test in waiting if test not in checks]
    classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
    methods = [node for case in classes for node in case.body if isinstance(node, ast.FunctionDef)]
    runnable = [*functions, *(method for method in methods if method.name.startswith("test"))]
    uses_fixtures = any(_required(test) and not test.decorator_list for test in runnable)
    if (runnable or classes) and (
        uses_fixtures or re.search(r"\bpytest\b|def setup_(?:module|function|class)", source)
    ):
        _run_pytest(source, module, {node.name for node in (*functions, *classes)})
    else:
        for test in functions:
            _call(scope[test.name])
        for case in classes:
            _run_class(scope[case.name])
    # By now a `check` that is only the tests' helper has been called.
    for test in checks:
        if test.name not in started and len(_required(test)) < 2:
            _call(scope[test.name], *(_entry(entry_point, scope) for _ in _required(test)))


def _required(test: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    parameters = test.args.args[: len(test.args.args) - len(test.args.defaults)]
    return [parameter.arg for parameter in parameters if parameter.arg not in ("self", "cls")]


def _prepare(source: str, scope: dict[str, Any]) -> None:
    """Supplies the modules that tests use without importing, and stops their own runners from ending the process."""
    for name in set(
        re.findall(r"(?<![\w.])(math|re|sys|random|string|itertools|collections|unittest|pytest)\.", source)
    ):
        if name not in scope:
            scope[name] = __import__(name)
    for runner in ("unittest", "pytest"):
        if re.search(rf"\b{runner}\b", source):
            vars(__import__(runner)).update(real_main=__import__(runner).main, main=lambda *_, **__: None)


def _call(test: Any, *arguments: Any) -> None:
    outcome = test(*arguments)
    if isinstance(outcome, types.CoroutineType):
        import asyncio

        outcome = asyncio.run(outcome)
    assert outcome is not False


def _run_class(case: type) -> None:
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(case, unittest.TestCase):
        result = unittest.defaultTestLoader.loadTestsFromTestCase(case).run(unittest.TestResult())
        assert result.wasSuccessful(), "".join(trace for _, trace in result.errors)
    elif case.__name__.startswith("Test"):
        for name in (name for name in dir(case) if name.startswith("test") and callable(getattr(case, name))):
            instance = case()
            for step in filter(
                None, (getattr(instance, step, None) for step in ("setup_method", name, "teardown_method"))
            ):
                takes_test = step.__name__ != name and step.__code__.co_argcount > 1
                _call(step, *[getattr(instance, name)] * takes_test)


def _run_pytest(source: str, module: types.ModuleType, names: set[str]) -> None:
    """Runs the named tests, and so none that the candidate wrote."""
    import inspect

    pytest: Any = __import__("pytest")
    failures = []

    class Plugin:
        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            items[:] = [item for item in items if re.split(r"::|\[", item.nodeid)[1] in names]

        def pytest_pyfunc_call(self, pyfuncitem: Any) -> bool:
            given = inspect.signature(pyfuncitem.obj).parameters.keys() & pyfuncitem.funcargs.keys()
            _call(lambda: pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in given}))
            return True

        def pytest_runtest_logreport(self, report: Any) -> None:
            if report.failed:
                failures.append(report.longreprtext)

    module.__file__, sys.modules["test_program"] = "/tmp/test_program.py", module
    with open(module.__file__, "w", encoding="utf-8") as file:
        file.write(source)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = ["-x", "--assert=plain", "--tb=native", "-p", "no:cacheprovider", "--rootdir=/tmp", module.__file__]
    status = getattr(pytest, "real_main", pytest.main)(options, [Plugin()])
    if fixture := re.search(r"fixture '\w+' not found", "".join(failures)):
        raise Unusable(f"pytest says {fixture[0]}")
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED), "".join(failures)


def _run_doctests(text: str, scope: dict[str, Any]) -> None:
    import doctest

    try:
        examples = doctest.DocTestParser().get_doctest(text, scope, "tests", None, None)
    except ValueError:
        raise Unusable("the doctests are malformed") from None
    output: list[str] = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(examples, out=output.append).failed, "".join(output)


def _run_script(program: str, cases: list[list[Any]], packages: list[str]) -> None:
    """Each case is a fresh process, with the input on its standard input."""
    import subprocess

    def text(value: Any) -> str:
        if isinstance(value, list) and all(isinstance(line, str) for line in value):
            return "\n".join(value)
        if isinstance(value, list | dict):
            raise Unusable("the cases hold arguments, and no entry_point names their function")
        return str(value)

    with open("/tmp/program.py", "w", encoding="utf-8") as file:
        file.write(program)
    command, environment = [sys.executable, "-X", "utf8", file.name], {**os.environ, "PYTHONPATH": ":".join(packages)}
    for given, expected in cases:
        lines = text(given).removesuffix("\n") + "\n"
        run = subprocess.run(command, input=lines, capture_output=True, encoding="utf-8", env=environment)
        assert run.returncode == 0, run.stderr
        printed, wanted = ([line.split() for line in out.strip().splitlines()] for out in (run.stdout, text(expected)))
        assert _is_same(printed, wanted, printed=True)


def _answers(function: Any, given: Any, expected: Any) -> bool:
    """Whether the function gives the expected value for any reading of the input."""
    readings = [lambda: function(*given) if isinstance(given, list) else function(**given), lambda: function(given)]
    if isinstance(given, str):
        parts = (given.splitlines(), given.split())
        readings = [
            *(lambda p=p: function(*map(_literal, p)) for p in parts),
            lambda: function(*_literal(f"({given},)")),
            readings[1],
        ]
    for reading in readings:
        try:
            value = reading()
        except (TypeError, ValueError, AttributeError):
            continue
        # Some collections wrap each output in a list.
        if _is_same(value, expected) or _is_same([value], expected) or _is_same(value, _literal(expected)):
            return True
    return False


def _literal(text: Any) -> Any:
    for parse in (json.loads, ast.literal_eval) if isinstance(text, str) else ():
        try:
            return parse(text.strip())
        except (ValueError, SyntaxError):
            continue
    return text


def _is_same(value: Any, expected: Any, printed: bool = False) -> bool:
    """Tuples stand for lists, which is all that JSON has, and decimals need agree only to six places."""
    if isinstance(value, list | tuple) and isinstance(expected, list | tuple):
        return len(value) == len(expected) and all(map(_is_same, value, expected, [printed] * len(value)))
    if printed and re.fullmatch(r"-?\d+\.\d+", expected):
        value, expected = _literal(value), float(expected)
    if isinstance(expected, float) and isinstance(value, int | float):
        return abs(value - expected) <= 1e-6 * max(1, abs(expected))
    return bool(value == expected)


if __name__ == "__main__":
    main()
