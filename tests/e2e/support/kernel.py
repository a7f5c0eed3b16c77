"""Checks of CPU samples and kernel allocations that hold on every kernel."""
import re
from collections import Counter

from support.harness import reel, reel_json
from support.machine import NATIVE, PAGE
from support.reports import OWN_NAMES, functions, leaks, replay

CUT = "[stack cut]"
ALLOCATORS = {"calloc", "realloc", "free"}
# The functions in which SLUB allocates its sheaves, and its vectors for accounting.
ALLOCATORS_OWN = r"sheaf$|^__pcs_|obj_exts|^memcg_alloc_.*cgroups"


def samples(trace):
    """How often each stack was sampled. A stack starts with the command, and ends innermost."""
    # Only the text marks kernel frames, and only the JSON counts samples.
    arguments = ["folded", trace, "--of", "cpu", OWN_NAMES]
    lines = reel(*arguments).stdout.splitlines()
    counts = Counter()
    for line, row in zip(lines, reel_json(*arguments)["stacks"], strict=True):
        counts[tuple(line.removesuffix(f" {row['value']}").split(";"))] += row["count"]
    return counts


def under(stacks, *names):
    """Those that have all of these frames."""
    return Counter({stack: count for stack, count in stacks.items() if set(names) <= set(stack)})


def called(stacks, caller):
    """The frames that come right after this one."""
    return {callee for stack in stacks for name, callee in zip(stack, stack[1:]) if name == caller}


def check_system_call(stacks, architecture=NATIVE):
    inside = under(stacks, "awkward_places", "vfs_read_[k]")
    assert inside.total() >= 10
    for stack in inside:
        assert stack[:2] == ("awkward_places", "_start")
        [entry] = {f"{name}_[k]" for name in architecture.system_call_entries} & set(stack)
        in_user = stack[stack.index("main"):stack.index(entry)]
        # From 2.41 on, glibc's read jumps to two functions of its own, which make the call.
        assert in_user == ("main", "system_call", "read") or \
            (in_user[1], [name[:9] for name in in_user[2:]]) == ("system_call", ["libc.so.6"] * 2)


def check_probed_allocator(trace, samples_programs=True):
    """Samples in functions that have probes on them show the program's own frames."""
    stacks = samples(trace)
    assert not [name for stack in stacks for name in stack if "[uprobes]" in name]
    loop = under(stacks, "main", "allocator")
    assert ALLOCATORS <= called(loop, "allocator")
    assert under(stacks, CUT).total() <= loop.total() / 10

    # Under a return probe, and in the program that the probe runs.
    in_calloc = {stack for stack in stacks if "calloc" in stack and "_dl_start" not in stack}
    assert all("allocator" in stack for stack in in_calloc if CUT not in stack)
    assert samples_programs == any(name.startswith("bpf_prog_") and "heap_" in name
                                   for stack in loop for name in stack)


def sites_under(report, function):
    return [site for site in report["sites"] if function in functions(site)]


def check_kernel_objects(trace, output, architecture=NATIVE, page=PAGE):
    """The trace is of samples/kernel_objects up to its pause, and `output` is what that printed."""
    slab = leaks(trace, "--space", "slab", "--objects")
    [eventfds] = [site for site in slab["sites"] if functions(site)[0] == "do_eventfd"]
    assert eventfds["blocks"] == 400 and eventfds["cache"].startswith("kmalloc-")
    assert functions(eventfds)[-1] in architecture.system_call_entries and not eventfds["stack_cut"]
    addresses = {row["address"] for row in slab["objects"] if row["function"] == "do_eventfd"}
    assert len(addresses) == 400
    assert [site["blocks"] for site in sites_under(slab, "do_eventfd")
            if site["cache"] == "dentry"] == [400]

    # Hundreds of stacks share the kernel's table of ids, so some collide and come in full.
    events = replay(trace, "--event", "kernel_alloc")
    assert not any(event.get("stack_cut") for event in events)
    cache = "kmalloc-large" if 12345 > 2 * page else "kmalloc-16k"
    assert [event["cache"] for event in events if event["size"] == 12345] == [cache] * 50
    assert sum(event.get("cache") == "sock_inode_cache" for event in events) >= 100
    allocating = reel_json("top", trace, "--of", "allocations", "--space", "slab")["functions"]
    assert not [row for row in allocating
                if row["self"] and re.search(ALLOCATORS_OWN, row["function"])]

    pages = leaks(trace, "--space", "page", "--objects")
    held = {int(row["address"], 16) for row in pages["objects"]}
    mapped = {int(line, 16) for line in output.split()[:-1]}
    assert len(mapped) == 300 and mapped <= held
    most = max(pages["sites"], key=lambda site: site["bytes"])
    assert "handle_mm_fault" in functions(most) and 300 <= most["blocks"] < 400
    assert "alloc" not in functions(most)[0]
    return slab, events
