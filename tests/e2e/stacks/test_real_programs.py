"""At least 99% of the CPU samples of real programs have whole stacks."""
from collections import Counter

import pytest

from support.harness import record, reel
from support.kernel import CUT, samples, under
from support.needs import need_program, needs_root

SPEED = ["openssl", "speed", "-seconds", 1]
SCRIPT = """
function churn(count) {
    const items = [];
    for (let index = 0; index < count; index++) items.push({index, text: 'item' + index % 97});
    items.sort((one, other) => one.text < other.text ? -1 : 1);
    return JSON.parse(JSON.stringify(items)).filter(item => /1$/.test(item.text)).length;
}
while (process.cpuUsage().user < 8e5) churn(2000);
"""
PYTHON = """
import hashlib, json, re, time, zlib
while time.process_time() < 0.6:
    text = json.dumps([{"index": index, "text": str(index)} for index in range(2000)])
    json.loads(text), re.findall(r"\\d+", text), zlib.compress(text.encode())
    hashlib.sha256(text.encode())
"""
COMMANDS = {
    "aes-gcm": [*SPEED, "-bytes", 16384, "-evp", "aes-256-gcm"],
    "chacha20": [*SPEED, "-bytes", 16384, "-evp", "chacha20-poly1305"],
    "rsa": [*SPEED, "rsa2048"],
    "node": ["node", "-e", SCRIPT],
    "python3": ["/usr/bin/python3", "-c", PYTHON],
}


@needs_root
@pytest.mark.parametrize("name", COMMANDS)
def test_stacks_are_whole(tmp_path, name):
    trace = tmp_path / "trace.reel"
    program, *arguments = COMMANDS[name]
    stacks = Counter()
    # openssl runs for a second by the clock, however little of a CPU it gets.
    while stacks.total() < 500:
        record(trace, "--cpu=1999", "--", need_program(program), *arguments)
        assert (more := samples(trace))
        stacks += more
    assert under(stacks, CUT).total() <= stacks.total() / 100
    # V8's own code has no unwind data, but keeps frame pointers, so that is no guess.
    if name == "node":
        assert under(stacks, "_start").total() >= stacks.total() / 2
        assert reel("replay", trace, "--json", "--stacks").stdout.count('"stack_guessed": true') \
            <= stacks.total() / 100
