"""Reads what `reel` says of a trace."""
import json
import os
from collections import defaultdict

from support.harness import reel, reel_json

# Only the names in the trace count here, whatever debug files this machine has.
OWN_NAMES = "--symbols=recorded"


def leaks(trace, *options):
    return reel_json("leaks", trace, OWN_NAMES, *options)


def replay(trace, *options):
    """Also of a trace that is still being written."""
    output = reel("replay", trace, "--json", *options, status=None).stdout
    return [json.loads(line) for line in output.splitlines()]


def functions(site):
    """The names in a site's stack, innermost first."""
    return [frame["function"] for frame in site["stack"]]


def by_function(report, module=None):
    """The bytes and blocks of each allocating function, of all modules or of one."""
    totals = defaultdict(lambda: (0, 0))
    for site in report["sites"]:
        frame = site["stack"][0]
        if module in (None, os.path.basename(frame["module"])):
            size, blocks = totals[frame["function"]]
            totals[frame["function"]] = (size + site["bytes"], blocks + site["blocks"])
    return dict(totals)


def leaks_so_far(*files):
    """`by_function` of a trace that is being written, whose files may be absent or come and go."""
    output = reel("leaks", *files, "--json", OWN_NAMES, status=None).stdout
    return by_function(json.loads(output)) if output else {}


def site_of(report, function):
    [site] = [site for site in report["sites"] if functions(site)[0] == function]
    return site


def up_to_main(site):
    """The names from the allocator's caller to main, of a stack that must be whole."""
    names = functions(site)
    assert not site["stack_cut"] and names[-1] == "_start", names
    return names[:names.index("main") + 1]
