"""What a test needs of its machine. Without that it is skipped, and in CI it fails."""
import os
import shutil

import pytest

DOES_NOT_APPLY = "does not apply"

# `./dev test-all` sets this, for the slower cases of a matrix.
IS_THOROUGH = bool(os.environ.get("REEL_THOROUGH"))

# An ordinary user's path lacks it.
BPFTOOL = shutil.which("bpftool") or "/usr/sbin/bpftool"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="this takes root")

# Runs a command that limits bind as they do an ordinary user's.
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] \
    if os.geteuid() == 0 else []


def sample_of(cases, step):
    """All of a matrix in `./dev test-all`, and else every so many."""
    return list(cases)[::1 if IS_THOROUGH else step]


def need_program(name):
    """Returns its path."""
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def does_not_apply_if(condition, reason):
    """Marks a test that has no subject on some machines or builds. CI may skip only these."""
    return pytest.mark.skipif(condition, reason=f"{DOES_NOT_APPLY}: {reason}")
