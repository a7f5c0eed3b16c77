"""Python's frames in CPU samples and waits."""
import pytest

from support.harness import reel, reel_json
from support.needs import needs_root
from support.pythons import each_python, record_script, script

pytestmark = needs_root


def folded(trace, *options):
    lines = reel("folded", trace, *options).stdout.splitlines()
    return [(line.rsplit(" ", 1)[0], int(line.rsplit(" ", 1)[1])) for line in lines]


def share(stacks, *parts):
    return sum(weight for stack, weight in stacks if all(part in stack for part in parts)) / \
        sum(weight for _, weight in stacks)


@each_python
@pytest.mark.parametrize("is_attached", [False, True], ids=["launched", "attached"])
def test_time_is_under_its_python_functions(tmp_path, python, is_attached):
    trace = tmp_path / "trace.reel"
    record_script(trace, is_attached, ["--cpu=997", "--off-cpu"], python, script("busy"))
    stacks = folded(trace)
    assert 0.4 < share(stacks, ";<module> (", "<lambda> (python/busy.py);in_bytecode") < 0.55
    assert 0.4 < share(stacks, "run (threading.py);in_library (python/busy.py);") < 0.55
    assert share(stacks, "[stack cut]") < 0.01 and share(stacks, "[unknown Python") == 0
    # What an interpreter without symbols does is the Python function's own time.
    assert share(stacks, "in_bytecode (python/busy.py);python3") == 0

    # One thread has waited since before the attach, and does so to the end.
    blocked = {row["function"]: row["self"] / 1e9
               for row in reel_json("top", trace, "--of", "off-cpu")["functions"]}
    assert blocked["stuck"] > 0.9 and blocked["waiting"] > 0.49
