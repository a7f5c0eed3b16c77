"""What the fixture `losing` does, and what a trace of it says."""
import json
from collections import defaultdict

from support.harness import reel
from support.processes import wait_until
from support.reports import functions, leaks
from support.targets import built

LOSING = built("losing")


def lost_after(rounds):
    return {"lose_blocks": {"lost": rounds * 7770}, "keep_blocks": {"reachable": rounds * 2775}}


def classes_of(trace, *options):
    """The bytes of each class that lose_blocks and keep_blocks have, where those are not 0."""
    totals = defaultdict(lambda: defaultdict(int))
    for site in leaks(trace, *options)["sites"]:
        for name, size in site["classes"].items():
            if size and functions(site)[0] in lost_after(1):
                totals[functions(site)[0]][name] += size
    return totals


def scans_in(trace):
    """Also of a trace that is still being written."""
    output = reel("info", trace, "--json", status=None).stdout
    return json.loads(output)["scans"] if output else []


def wait_for_scans(trace, count):
    wait_until(lambda: len(scans_in(trace)) >= count, f"the trace has {count} scans", timeout=60)
