"""CPU samples, kernel allocations, cgroups and -a on Debian's kernels. Each is booted once."""
import pytest

import guest
from support.harness import RECORD, REEL, ROOT, reel_json, run
from support.kernel import (CUT, check_kernel_objects, check_probed_allocator, check_system_call,
                            samples, sites_under, under)
from support.reports import leaks, replay
from support.targets import built

SCRIPT = ROOT / "tests" / "guest" / "system_wide.sh"

# Stands in for a kernel that refuses fentry, by failing the program with which the recorder asks.
NO_FENTRY = """
#define _GNU_SOURCE
#include <bpf/bpf.h>
#include <dlfcn.h>

int bpf_prog_load(enum bpf_prog_type type, const char *name, const char *license,
                  const struct bpf_insn *code, size_t count,
                  const struct bpf_prog_load_opts *options)
{
    __typeof__(bpf_prog_load) *load = dlsym(RTLD_NEXT, "bpf_prog_load");
    return options && options->expected_attach_type == BPF_TRACE_FENTRY
        ? -1 : load(type, name, license, code, count, options);
}
"""


@pytest.fixture(scope="module", params=guest.BPF_KERNELS)
def kernel(request):
    return request.param


@pytest.fixture(scope="module")
def out(kernel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    programs = [built(name)
                for name in ("awkward_places", "hot_spots", "into_cgroup", "kernel_objects")]
    module, library = guest.module(kernel, "brd"), folder / "no_fentry.so"
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library, input=NO_FENTRY)
    result = guest.run(kernel, f"sh {SCRIPT} {module} {library} || {{ tail /out/*.log; false; }}",
                       [RECORD, REEL, SCRIPT, module, library, *programs], folder, timeout=500)
    assert "WARNING:" not in result.dmesg and "BUG:" not in result.dmesg
    return folder


def test_samples_in_a_probed_function(out, kernel):
    check_probed_allocator(out / "probed.reel", samples_programs=kernel != "5.10")


@pytest.mark.parametrize("by", ["fentry", "kprobes"])
def test_kernel_objects_and_frees_without_a_tracepoint(out, by, kernel):
    assert ("kvfree_call_rcu" in (out / f"{by}.kprobes").read_text()) == (by == "kprobes")
    slab, events = check_kernel_objects(out / f"{by}.reel", (out / f"{by}.txt").read_text())
    assert not any(event.get("uncertain") for event in events)
    assert not sites_under(slab, "ip_options_get")
    # These were freed in interrupts, which only a stock kernel is sure to run the programs in.
    assert not sites_under(slab, "sock_alloc_inode")
    assert (sum(event.get("cache") == "maple_node" for event in events) > 400) == (kernel != "5.10")
    assert sum(row["blocks"] for row in slab["caches"] if row["cache"] == "maple_node") < 30


def test_a_cgroup_has_its_members_and_no_others(out):
    stacks = samples(out / "cgroup.reel")
    assert under(stacks, "hot_spots", "main", "three_quarters")
    assert under(stacks, "main", "allocator") and not under(stacks, "vdso")
    assert under(stacks, "main", "handle_signal")
    assert {stack[0] for stack in stacks} <= {"sh", "hot_spots", "into_cgroup", "awkward_places"}
    allocations = reel_json("top", out / "cgroup.reel", "--of", "allocations")["functions"]
    assert allocations[0]["function"] == "allocator"


def test_the_whole_machine_with_a_cpu_offline(out):
    trace = out / "all.reel"
    stacks = samples(trace)
    check_system_call(stacks)
    assert under(stacks, "hot_spots", "_start", "three_quarters")
    assert not under(stacks, "hot_spots", CUT)
    assert {event["cpu"] for event in replay(trace, "--event", "cpu_sample")} == {0}
    assert "a CPU came online" in (out / "all.log").read_text()

    info = reel_json("info", trace)
    commands = [process["command"] for process in info["processes"]]
    assert len(commands) < 100 and not any("reel-record -o" in command for command in commands)
    assert "hot_spots 600000" in commands and any(command[0] == "[" for command in commands)
    allocated = reel_json("top", trace, "--of", "allocations", "--space", "slab")["functions"]
    assert [row["self"] for row in allocated if row["function"] == "do_eventfd"] == [1000]


def test_a_module_that_is_loaded_meanwhile_has_its_names_and_build_id(out, kernel):
    sites = sites_under(leaks(out / "all.reel", "--space", "page"), "brd_submit_bio")
    assert max(site["blocks"] for site in sites) == 25
    assert {frame["module"] for site in sites for frame in site["stack"]
            if frame["function"].startswith("brd_")} == {"brd"}
    [module] = [module for module in reel_json("info", out / "all.reel")["modules"]
                if module["path"] == "brd"]
    assert f"Build ID: {module['build_id']}\n" in \
        run("readelf", "-n", guest.module(kernel, "brd")).stdout


def test_frees_are_in_doubt_while_the_kernels_hooks_are_switched_off(out, kernel):
    assert ("frees in bulk or by kfree_rcu go unseen" in (out / "hidden.log").read_text()) == \
        (kernel != "newest")


def test_hidden_addresses_and_a_low_depth_limit_are_said(out):
    assert "kptr_restrict" in (out / "hidden.log").read_text()
    assert "kptr_restrict" in str(reel_json("top", out / "hidden.reel")["warnings"])
    stacks = samples(out / "hidden.reel")
    assert under(stacks, CUT).total() > stacks.total() / 2 and not under(stacks, "read_zero_[k]")
