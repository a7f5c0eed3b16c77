"""The preload library takes little of the target's stack, and little work for much code."""
import os
import shutil
from collections import Counter

from support.harness import run
from support.heap import record_heap
from support.reports import by_function, leaks, up_to_main
from support.targets import built, compile_target

# The length of a line of /proc/PID/maps, without its path.
MAPS_LINE = 73


def read_figures(output):
    return {name: int(figure) for name, figure in map(str.split, output.splitlines())}


def test_calls_and_execs_take_under_a_kibibyte_of_stack(tmp_path):
    command = [compile_target(tmp_path, "stack_depth.c"), built("libfirst_plugin.so")]
    environment = {**os.environ, "LD_BIND_NOW": "1"}
    untraced = read_figures(run(*command, env=environment).stdout)
    trace, result = record_heap(tmp_path, "preload", *command, env=environment)
    added = {name: figure - untraced[name] for name, figure in read_figures(result.stdout).items()}
    # Each of the 20 execs maps 10 pages, while the rings may grow by a few.
    assert added.pop("pages-left-by-execs") < 100
    assert len(added) == 8 and max(added.values()) < 1024, added
    assert by_function(leaks(trace))["leak_in_child"] == (22 * 77, 22)
    assert "warning" not in result.stderr


def test_many_regions_of_generated_code_are_found_in_a_few_readings_of_the_maps(tmp_path):
    count = 1000
    trace, result = record_heap(tmp_path, "preload", built("much_code"), "regions", count)
    assert all(int(read) < 10 * 2 * count * MAPS_LINE for read in result.stdout.split())
    sites = [site for site in leaks(trace)["sites"] if site["bytes"] == 3 * 111]
    assert len(sites) == 2 * count
    assert all(up_to_main(site)[1:] == ["call_all", "main"] for site in sites)


def test_many_libraries_are_found_without_a_reading_of_the_maps_for_each(tmp_path):
    names = [f"lib {number}.so" for number in range(200)]
    libraries = [shutil.copy(built("libfirst_plugin.so"), tmp_path / name) for name in names]
    trace, result = record_heap(tmp_path, "preload", built("much_code"), "libraries", *libraries)
    size_of_maps = len(names) * 5 * (MAPS_LINE + len(str(libraries[0])))
    assert all(int(read) < 5 * size_of_maps for read in result.stdout.split())
    sites = [site for site in leaks(trace)["sites"] if site["bytes"] == 3 * 111]
    assert Counter(site["stack"][0]["module"] for site in sites) == \
        {str(library): 2 for library in libraries}
    assert all(up_to_main(site) == ["leak_in_first", "run_plugin", "call_all", "main"]
               for site in sites)
