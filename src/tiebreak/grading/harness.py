"""Runs inside the sandbox: sets limits, runs the program and then its tests, and reports only if they end."""

import ast
import importlib.util
import json
import os
import resource
import sys
import types


def main() -> None:
    job = json.load(sys.stdin)
    sys.path += sys.argv[1:]
    sys.argv = ["program"]
    report, silence = os.dup(1), os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(silence, stream)
    limits = {"AS": 2 << 30, "CPU": job["seconds"], "NPROC": 16, "FSIZE": 16 << 20, "NOFILE": 256, "CORE": 0}
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    tests = ast.parse(job["tests"])
    for statement in tests.body:
        names = [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []
        for name in [statement.module or ""] if isinstance(statement, ast.ImportFrom) else names:
            if name and importlib.util.find_spec(name.partition(".")[0]) is None:
                os.write(report, f"missing {name}".encode())
                return

    write, leave = os.write, os._exit
    module = sys.modules["program"] = types.ModuleType("program")
    exec(compile(job["program"], "program", "exec"), vars(module))
    # Tests may sit under a main guard, which must run; a candidate's own demonstration must not.
    module.__name__, sys.modules["__main__"] = "__main__", module
    _run_tests(tests, module)
    write(report, job["secret"].encode())
    leave(0)


def _run_tests(tests: ast.Module, module: types.ModuleType) -> None:
    """Plain assertions, and any test functions or unittest cases that the tests define but do not call."""
    used_names = {node.id for node in ast.walk(tests) if isinstance(node, ast.Name)}
    if "unittest" in used_names:
        import unittest

        unittest.main = lambda *_, **__: None  # type: ignore[assignment]
    exec(compile(tests, "tests", "exec"), vars(module))
    for node in tests.body:
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test") and node.name not in used_names:
            getattr(module, node.name)()
    if any(isinstance(node, ast.ClassDef) for node in tests.body):
        import unittest

        if not unittest.defaultTestLoader.loadTestsFromModule(module).run(unittest.TestResult()).wasSuccessful():
            raise AssertionError


if __name__ == "__main__":
    main()
