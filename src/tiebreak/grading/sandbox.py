"""Runs a candidate's code under bubblewrap: no network, no user files or environment, and limits on everything."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from tiebreak.errors import TiebreakError
from tiebreak.grading.verdict import TIMED_OUT, Verdict

NOBODY = 65534
SCRATCH_BYTES = 64 << 20
HARNESS = Path(__file__).with_name("harness.py")
_ISOLATION = f"""--unshare-all --unshare-user --disable-userns --uid {NOBODY} --gid {NOBODY} --cap-drop ALL
--die-with-parent --new-session --clearenv --proc /proc --dev /dev --remount-ro /dev
--size {SCRATCH_BYTES} --tmpfs /tmp --chdir /tmp --setenv HOME /tmp --setenv OPENBLAS_NUM_THREADS 1""".split()
_SYSTEM = ("/usr/bin", "/usr/lib", "/usr/lib64", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")


def run_tests(program: str, tests: str, timeout: float) -> Verdict:
    return _run(_sandbox(), program, tests, timeout)


@cache
def _sandbox() -> dict[str, Any]:
    """The first way of starting the sandbox that works here. There is no way to run code without one."""
    bwrap = shutil.which("bwrap")
    # The kernel does not hold root to a process limit, so root hands over to nobody, who may need the system's Python.
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if bwrap and os.geteuid() == 0 else {}
    own = os.path.realpath(sys.executable)
    libraries = {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")} | {f"{sys.base_prefix}/lib"}
    cause = "bwrap is not installed"
    for python, folders in ((own, [own, *sorted(libraries)]), ("/usr/bin/python3", [])) if bwrap else ():
        mounts = [word for path in (*_SYSTEM, *folders) for word in ("--ro-bind-try", path, path)]
        packages = [sysconfig.get_path("purelib")] if folders else []
        command = [
            bwrap,
            *_ISOLATION,
            *mounts,
            "--remount-ro",
            "/",
            python,
            "-I",
            "-B",
            "-c",
            HARNESS.read_text(),
            *packages,
        ]
        sandbox: dict[str, Any] = {"args": command, "cwd": "/", "env": {}, **account}
        try:
            if _run(sandbox, "", "assert True", 20).correct:
                return sandbox
            cause = subprocess.run(**sandbox, input="", capture_output=True, text=True, timeout=20).stderr.partition(
                "\n"
            )[0]
        except (OSError, subprocess.SubprocessError) as error:
            cause = str(error)[:200]
    raise TiebreakError(
        f"grading code needs a sandbox, and none works here ({cause}); on Linux, install bubblewrap 0.8 or later "
        "(apt-get install bubblewrap) and allow unprivileged user namespaces"
    )


def _run(sandbox: dict[str, Any], program: str, tests: str, timeout: float) -> Verdict:
    """An exit status proves nothing, so a pass is a secret that the harness writes after the last test."""
    secret = secrets.token_hex(16)
    job = json.dumps({"program": program, "tests": tests, "secret": secret, "seconds": int(timeout) + 1})
    with tempfile.TemporaryFile() as report:
        with subprocess.Popen(**sandbox, stdin=subprocess.PIPE, stdout=report, stderr=subprocess.DEVNULL) as process:
            try:
                process.communicate(job.encode(), timeout)
            except subprocess.TimeoutExpired:
                return TIMED_OUT
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
        report.seek(0)
        outcome = report.read(200).decode(errors="replace")
    if outcome.startswith("missing "):
        return Verdict(None, f"the tests need the module {outcome.split()[1]}, which the sandbox lacks")
    return Verdict(outcome == secret)
