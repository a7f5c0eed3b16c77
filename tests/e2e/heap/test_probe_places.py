"""Uprobes stand on an allocator's branches where that gives the same events, and only there."""
from support.heap import one_block_each, record_heap, room_for
from support.machine import ARCH
from support.needs import needs_root
from support.reports import by_function, leaks, replay, site_of, up_to_main
from support.targets import built

CHEAP_PLACES = {
    "x86_64": ["branch_0", "branch_15", "branch_in_free", "return_computed", "return_after_switch"]}


@needs_root
def test_probes_on_branches_see_what_entries_and_returns_would(tmp_path):
    trace, result = record_heap(tmp_path, "uprobe", built("branching_allocator"),
                                options=room_for(1024))
    assert result.stdout.split() == CHEAP_PLACES.get(ARCH, [])
    report = leaks(trace)
    assert report["lost"] == 0 and "warning" not in result.stderr
    assert by_function(report) == one_block_each(
        {"leak_malloc": 601, "leak_calloc": 603, "leak_valloc": 604, "leak_pvalloc": 605})
    assert up_to_main(site_of(report, "leak_malloc")) == ["leak_malloc", "main"]
    sizes = [event["size"] for event in replay(trace, "--event", "alloc")]
    assert sizes[:512] == list(range(1, 513))
