"""Redis's heap against its own count. `./dev test-all` names upstream's build in REEL_REDIS."""
import os
import re

import pytest

from support.harness import RECORD, run
from support.heap import each_path, room_for
from support.needs import need_program
from support.processes import finish, started, wait_until
from support.reports import functions, leaks

KEYS = 2000


@each_path
def test_live_heap_agrees_with_used_memory(tmp_path, via):
    trace, socket = tmp_path / "trace.reel", tmp_path / "redis.sock"

    def ask(*command, **options):
        return run(need_program("redis-cli"), "-s", socket, *command, status=None, **options).stdout

    with started(RECORD, "-o", trace, "--via", via, *room_for(128000, via), "--",
                 os.environ.get("REEL_REDIS") or need_program("redis-server"), "--port", 0,
                 "--unixsocket", socket, "--save", "", "--dir", tmp_path, "--logfile",
                 tmp_path / "log") as recorder:
        try:
            wait_until(lambda: ask("ping") == "PONG\n", "redis answers")
            # Redis counts whole size classes, so each value nearly fills one. Half are dropped.
            ask("--pipe", input="".join(
                f"setrange key{key} 8149 x\r\n" + f"del key{key}\r\n" * (key % 2)
                for key in range(2 * KEYS)))
            used = int(re.search(r"used_memory:(\d+)", ask("info", "memory"))[1])
        finally:
            ask("shutdown", "nosave")
        messages = finish(recorder)[1]

    report = leaks(trace)
    assert report["lost"] == 0 and "unseen" not in messages and "using uprobes" not in messages
    values = report["sites"][0]
    assert values["blocks"] == KEYS and {"setrangeCommand", "main"} <= set(functions(values))
    print(f"{report['bytes']} bytes are live, and Redis counts {used}")
    assert report["bytes"] == pytest.approx(used, rel=0.02)
