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
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, Literal

from tiebreak.errors import TiebreakError
from tiebreak.grading.suite import Suite
from tiebreak.grading.verdict import TIMED_OUT, Verdict

NOBODY = 65534
SCRATCH_BYTES = 64 << 20
HARNESS = Path(__file__).with_name("harness.py")
_ISOLATION = f"""--unshare-all --unshare-user --disable-userns --uid {NOBODY} --gid {NOBODY} --cap-drop ALL
--die-with-parent --new-session --clearenv --proc /proc --dev /dev --remount-ro /dev
--size {SCRATCH_BYTES} --tmpfs /tmp --chdir /tmp --setenv HOME /tmp --setenv OPENBLAS_NUM_THREADS 1""".split()
_SYSTEM = ("/usr/bin", "/usr/lib", "/usr/lib64", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")

Form = Literal["module", "script", "nothing"]
"""The tests call the program, or feed its standard input, or get a stub for every name that it lacks."""


def run_tests(program: str, suite: Suite, timeout: float, form: Form) -> Verdict:
    return _run(_sandbox(), program, suite, timeout, form)


@cache
def _sandbox() -> dict[str, Any]:
    """The first way of starting the sandbox that works here. There is no way to run code without one."""
    if not (bwrap := shutil.which("bwrap")):
        raise TiebreakError(
            "grading code needs a sandbox, and bwrap is not installed; on Linux, install bubblewrap 0.8 or later "
            "(apt-get install bubblewrap)"
        )
    # The kernel does not hold root to a process limit, so root hands over to nobody, who may need the system's Python.
    account = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    own, packages = os.path.realpath(sys.executable), sorted({sysconfig.get_path(n) for n in ("purelib", "platlib")})
    ways = [
        (own, [own, sysconfig.get_path("stdlib"), f"{sys.base_prefix}/lib"], packages),
        ("/usr/bin/python3", [], packages),
        ("/usr/bin/python3", [], []),
    ]
    for python, folders, paths in ways:
        mounts = [word for path in (*_SYSTEM, *folders, *paths) for word in ("--ro-bind-try", path, path)]
        command = [bwrap, *_ISOLATION, *mounts, "--remount-ro", "/", python, "-I", "-B", "-c", HARNESS.read_text()]
        sandbox: dict[str, Any] = {"args": [*command, *paths], "cwd": "/", "env": {}, **account}
        # Packages serve only the version of Python that they were installed for.
        probe = Suite(f"import sys; assert {not paths} or sys.version_info[:2] == {sys.version_info[:2]}")
        try:
            if _run(sandbox, "", probe, 20, "module").correct:
                return sandbox
            cause = subprocess.run(**sandbox, input="", capture_output=True, text=True, timeout=20).stderr
        except (OSError, subprocess.SubprocessError) as error:
            cause = str(error)
    cause = cause.partition("\n")[0][:200]
    raise TiebreakError(
        f"grading code needs a sandbox, and none starts here ({cause}); it needs bubblewrap 0.8 or later, and "
        f"unprivileged user namespaces. Ubuntu 24.04 blocks those until an AppArmor profile gives {bwrap} the userns "
        "permission. Docker blocks them unless the container is run with --security-opt seccomp=unconfined "
        "--security-opt apparmor=unconfined --security-opt systempaths=unconfined"
    )


def _run(sandbox: dict[str, Any], program: str, suite: Suite, timeout: float, form: Form) -> Verdict:
    """An exit status proves nothing, so a pass is a secret that the harness writes after the last test."""
    secret = secrets.token_hex(16)
    job = json.dumps({"program": program, "form": form, "secret": secret, "seconds": int(timeout) + 1, **asdict(suite)})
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
        word, _, problem = report.read(200).decode(errors="replace").partition(" ")
    return Verdict(None, problem) if word == secret and problem else Verdict(word == secret)
