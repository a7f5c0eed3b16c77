"""Processes that map the same binary share its unwind rules in the kernel."""
import json
import re
from contextlib import ExitStack
from pathlib import Path

from support.harness import run
from support.needs import BPFTOOL, needs_root
from support.processes import attached, finish, resume, started, wait_until
from support.reports import by_function, functions, leaks, leaks_so_far, up_to_main
from support.targets import built


def count_rules(recorder):
    text = "".join(path.read_text() for path in Path(f"/proc/{recorder.pid}/fdinfo").iterdir())
    [number] = {number for number in re.findall(r"^map_id:\s+(\d+)", text, re.MULTILINE)
                if " name reel_rules " in run(BPFTOOL, "map", "show", "id", number).stdout}
    return len(json.loads(run(BPFTOOL, "--json", "map", "dump", "id", number).stdout))


def record_workers(trace, servers, workers):
    """Checks the plugins' stacks, and returns how many rules the kernel had in the end."""
    total = servers * workers
    with ExitStack() as stack:
        running = [stack.enter_context(started(built("plugin_workers"), workers,
                                               built("libfirst_plugin.so"),
                                               built("libother_plugin.so")))
                   for _ in range(servers)]
        pids = [server.stdout.readline().strip() for server in running * workers]
        recorder = stack.enter_context(attached(trace, ",".join(pids), "--via", "uprobe"))
        # The first worker's rules are in place when the others start.
        for batch, done in (running[:1], 1), ((running * workers)[1:], total):
            for server in batch:
                resume(server)
            wait_until(lambda: leaks_so_far(trace).get("work") == (4001 * done, done),
                       "the workers are done")
        rules = count_rules(recorder)
        for process in *running, recorder:
            finish(process)

    report = leaks(trace)
    assert by_function(report, "libfirst_plugin.so") == {"leak_in_first": (111 * total, total)}
    assert by_function(report, "libother_plugin.so") == {"leak_in_other": (222 * total, total)}
    for site in report["sites"]:
        if functions(site)[0].startswith("leak_in"):
            assert up_to_main(site)[1:] == ["run_plugin", "use_plugin", "work", "main"]
    return rules


@needs_root
def test_more_processes_need_no_more_rules_though_their_plugins_share_an_address(tmp_path):
    assert record_workers(tmp_path / "many.reel", servers=2, workers=4) == \
        record_workers(tmp_path / "few.reel", servers=1, workers=2) > 10
