"""--merge: which files count, and that the figures are the sums of the recordings' own."""
import gzip
import json
import os
import random
import re
import shutil
from collections import Counter

import pytest

from support import ageing, chunks, symbols
from support.fleets import findings, host_trace, merged, write_host
from support.harness import REEL, reel, reel_json, run
from support.processes import wait_until
from support.reports import OWN_NAMES, leaks
from support.written_scans import LOST_ROOT, Holder, allocate, scan, variable
from support.written_trace import CPU, HEAP, MS, OFF_CPU, SECOND, Frame


@pytest.fixture
def fleet(tmp_path):
    folder = tmp_path / "fleet"
    folder.mkdir()
    write_host(folder, "a", 100)
    write_host(folder, "b", 300, seconds=20, leak="main;retry;remember.isra.0")
    write_host(folder, "c")
    return folder


def test_findings_are_matched_by_function_and_added_up(fleet):
    report = merged(fleet)
    own = [leaks(path) for path in sorted(fleet.iterdir())]
    assert report["bytes"] == sum(part["bytes"] for part in own) == 9900 + 59_700 + 12_000
    leak, table = report["findings"]
    assert (leak["function"], leak["bytes"], leak["blocks"]) == ("remember", 69_600, 99 + 199)
    rates = [part["findings"][0]["bytes_per_second"] for part in own[:2]]
    assert leak["trend"] == "growing" and leak["bytes_per_second"] == pytest.approx(sum(rates))
    assert leak["hosts"] == ["b", "a"] and leak["stands_out"] == []
    assert [(share["bytes"], share["bytes_per_second"]) for share in leak["shares"]] == \
        [(59_700, rates[1]), (9900, rates[0])]
    assert sorted(report["sites"][index]["bytes"] for index in leak["sites"]) == [9900, 59_700]
    assert (table["name"], table["trend"], table["bytes"]) == ("load_table", "stable", 12_000)
    assert {part["host"]: part["total"] for part in report["recordings"]} == \
        dict(zip("abc", (part["bytes"] for part in own)))

    text = reel("leaks", "--merge", fleet).stdout
    assert "(3 recordings of 10.0 s to 20.0 s from 3 hosts, no events lost)" in text
    assert "seen growing on 2 of 3 hosts: b 75%, a 25%\n" in text
    assert "from retry (app+0x1000), handle (app+0x1000)\n" in text


def test_without_the_option_the_refusal_suggests_it(fleet):
    assert "with --merge" in reel("leaks", *fleet.iterdir(), status=2).stderr
    assert "--merge" in reel("leaks", fleet, status=2).stderr


def write_busy_host(folder, number):
    chance = random.Random(number)
    trace = host_trace(f"host-{number}", sources=HEAP | CPU | OFF_CPU,
                       sample_interval=chance.choice([0, 4096]))
    server = trace.process(100 + number, "server")
    for step in range(1, chance.randint(20, 400)):
        stack = [Frame(name, build_id=f"0{number % 3}")
                 for name in ["main", *chance.choices("fghij", k=chance.randint(1, 3))]]
        server.alloc(step * 10 * MS, step << 20, chance.randint(1, 5000), stack)
        if chance.random() < 0.5:
            server.free(step * 10 * MS, step << 20)
        server.sample(step * 10 * MS, stack)
        server.wait(step * 10 * MS, step * 10 * MS + 5 * MS, stack)
    return trace.write(folder / f"{number}.reel")


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    return [write_busy_host(folder, number) for number in range(9)]


@pytest.mark.parametrize("cost", ["cpu", "off-cpu", "wall", "leaked", "peak", "allocated",
                                  "allocations", "temporary"])
def test_each_cost_is_the_sum_of_the_recordings_own(busy, cost):
    def totals(command, key, figure, *arguments):
        sums = Counter()
        for row in reel_json(command, "--of", cost, *arguments)[key]:
            name = row.get("function") or tuple(row["frames"])
            assert name not in sums
            sums[name] = row[figure]
        return sums

    for table in ("folded", "stacks", "value"), ("top", "functions", "total"):
        expected = sum((totals(*table, path) for path in busy), Counter())
        assert expected and totals(*table, "--merge", *busy) == expected


def test_pprof_and_speedscope_have_the_merged_figures(busy, tmp_path):
    top = reel_json("top", "--merge", *busy, "--of", "leaked")
    export = ["export", "--merge", *busy, "--of", "leaked", "--format"]
    reel(*export, "pprof", "-o", tmp_path / "heap.pb.gz")
    table = run("go", "tool", "pprof", "-symbolize=none", "-top", "-nodefraction=0", "-unit=B",
                tmp_path / "heap.pb.gz").stdout
    rows = re.findall(r"^ *(\d+)B? +\S+% +\S+% +(\d+)B +\S+% +(\w+)$", table, re.M)
    assert {name: (int(own), int(total)) for own, total, name in rows} == \
        {row["function"]: (row["self"], row["total"]) for row in top["functions"]}
    [profile] = json.loads(reel(*export, "speedscope").stdout)["profiles"]
    assert sum(profile["weights"]) == top["total"]
    for name in "csv", "perfetto":
        assert "events of one recording" in \
            reel("export", "--merge", *busy, "--format", name, status=2).stderr


def test_the_output_depends_on_neither_the_order_of_arguments_nor_the_threads(busy):
    one_core = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for command in ["leaks", "--json"], ["flame"], ["report"]:
        expected = run(*one_core, REEL, *command, "--merge", *busy).stdout
        for seed in range(3):
            paths = random.Random(seed).sample(busy, len(busy))
            assert reel(*command, "--merge", *paths).stdout == expected


def test_no_recording_counts_twice(fleet, tmp_path):
    original = write_host(fleet, "d", 50, monotonic_start=5 * SECOND)
    expected = findings(merged(fleet))
    (fleet / "2027" / "01").mkdir(parents=True)
    shutil.copy(fleet / "a.reel", fleet / "2027" / "01" / "object-without-suffix")
    (fleet / "b.reel.gz").write_bytes(gzip.compress((fleet / "b.reel").read_bytes()))
    (fleet / "2027" / "loop").symlink_to(fleet)
    reel("cut", original, "--to", "2s", "-o", tmp_path / "cut.reel")
    report = merged(fleet, fleet / "c.reel", fleet, tmp_path / "cut.reel")
    assert findings(report) == expected
    assert sorted(len(part["files"]) for part in report["recordings"]) == [1, 1, 2, 2]
    assert report["warnings"] == [
        f"passed over {tmp_path}/cut.reel, a copy of the same recording as {original}"]


@pytest.mark.parametrize("name", ["a-copy.reel", "z-copy.reel"])
@pytest.mark.parametrize("spoil", [lambda data: chunks.flipped(data, 0.7), lambda data: data[:-90]],
                         ids=["damaged", "cut"])
def test_a_flawed_copy_takes_nothing_from_its_original(tmp_path, spoil, name):
    original = write_host(tmp_path, "m", 50)
    copy = tmp_path / name
    copy.write_bytes(spoil(original.read_bytes()))
    reel("verify", copy, status=3)
    expected = leaks(original)["bytes"]
    for report in merged(tmp_path), reel_json("leaks", *sorted([copy, original])):
        assert (report["bytes"], report["complete"], report["warnings"]) == (expected, True, [])


def test_rotated_files_dumps_and_a_flight_recorders_folder_are_one_recording_each(tmp_path):
    with ageing.recorded(tmp_path / "r.reel", "preload", "--rotate", "16K") as recorder:
        ageing.run_phases(recorder, 5)
        recorder.communicate()
    flight = ["--keep", "1h", "--dump-every", "1s"]
    with ageing.recorded(tmp_path / "f.reel", "preload", *flight) as recorder:
        ageing.run_phases(recorder, 3)
        wait_until(lambda: len(list(tmp_path.glob("f.*.reel"))) >= 2, "two dumps")
        report = merged(tmp_path)
    assert findings(report)["leak_at_start"]["blocks"] == 2 * 7
    assert findings(report)["leak_in_phase"]["blocks"] == 5 + 3
    rotated, dumped = (part["files"] for part in report["recordings"])
    assert len(rotated) > 1 and len(dumped) > 2 and f"{tmp_path}/f.reel.parts" in dumped


def test_files_that_do_not_meet_are_said_to_lack_a_part(tmp_path):
    with ageing.recorded(tmp_path / "r.reel", "preload", "--rotate", "16K") as recorder:
        ageing.run_phases(recorder, 8)
        recorder.communicate()
    (tmp_path / "r.0002.reel").unlink()
    report = merged(tmp_path)
    assert not report["complete"] and findings(report)["leak_at_start"]["blocks"] == 7
    assert report["warnings"][0].startswith(
        f"the recording of {tmp_path}/r.0001.reel lacks 1 part between its files")


def test_what_scans_found_is_added_up(tmp_path):
    for name in "ab":
        trace = host_trace(name)
        app = trace.process(100)
        headers = allocate(app, "main;parse", 8, 10)
        scan(app, 10 * MS, {variable("table"): [Holder(headers[5:])],
                            LOST_ROOT: [Holder(headers[:5])]}, at_exit=True)
        app.exit(12 * MS)
        trace.write(tmp_path / f"{name}.reel")
    write_host(tmp_path, "unscanned")
    report = merged(tmp_path)
    assert (report["lost_bytes"], report["lost_blocks"]) == (100, 10)
    assert report["findings"][0]["classes"]["reachable"] == 60
    assert report["classes"]["unscanned"] == 4000
    assert merged(tmp_path, "--of", "lost", command="top")["total"] == 100
    gate = ["leaks", "--merge", tmp_path, "--fail-on", "lost"]
    assert "100 B in 10 blocks is lost" in reel(*gate, status=1).stdout
    reel(*gate, "--suppressions", "/dev/stdin", input="leak:parse", status=3)


def test_other_files_in_a_folder_are_passed_over(fleet):
    (fleet / "README").write_text("These are traces.")
    (fleet / "_SUCCESS").touch()
    (fleet / ".d.reel.partial").write_text("half")
    os.mkfifo(fleet / "pipe")
    report = merged(fleet, "--fail-over", "1M")
    assert report["warnings"] == [f"passed over 3 other files, such as {fleet}/README"]
    assert report["complete"] and len(report["recordings"]) == 3


def test_a_damaged_file_is_named_and_the_rest_count(fleet):
    expected = merged(fleet)["bytes"]
    (fleet / "junk.reel").write_text("<html>Access denied")
    trace = host_trace("e")
    trace.process(1).alloc(1, 16, 7, "main;other")
    trace.write(fleet / "e.reel", SECOND, finish=False)
    arguments = [fleet, fleet / "absent"]
    report = merged(*arguments)
    assert (report["bytes"], report["unreadable"], report["complete"]) == (expected + 7, 2, False)
    said = reel("top", "--merge", *arguments, "--json").stderr
    for words in "junk.reel is a web page", "absent: No such file", "e.reel ends early":
        assert f"{fleet}/{words}" in said
    assert "cannot pass the gate" in \
        reel("leaks", "--merge", *arguments, "--fail-over", "1M", status=3).stderr
    reel("leaks", "--merge", *arguments, "--fail-on", "growing", status=1)
    assert "no trace to merge" in reel("leaks", "--merge", fleet / "junk.reel", status=2).stderr


def test_an_unreadable_file_alone_keeps_the_gate_from_passing(fleet):
    reel("leaks", "--merge", fleet, "--fail-over", "81600")
    reel("leaks", "--merge", fleet, "--fail-over", "81599", status=1)
    (fleet / "empty.reel").touch()
    reel("leaks", "--merge", fleet, "--fail-over", "81600", status=3)


def test_losses_are_said_once_for_all_that_have_them(tmp_path):
    for number in range(1, 4):
        trace = host_trace(f"h{number}", recording_id=number)
        trace.process(1).alloc(1, 16, 7, "main")
        trace.loss(2, 3, 100 * number, label="a full ring")
        trace.write(tmp_path / f"{number}.reel", SECOND)
    report = merged(tmp_path)
    assert report["lost"] == 600 and report["uncertain"]
    assert report["warnings"][0] == \
        f"{tmp_path}/1.reel: 100 events were lost: a full ring (likewise in 2 other recordings)"
    reel("leaks", "--merge", tmp_path, "--fail-on", "growing", status=3)


def test_recordings_that_lack_what_is_asked_for_are_passed_over(fleet):
    trace = host_trace("cpu", sources=CPU)
    trace.process(7, "batch").sample(MS, "main;crunch")
    trace.write(fleet / "cpu.reel", SECOND)
    assert merged(fleet)["warnings"] == [
        f"passed over 1 recording: {fleet}/cpu.reel has no heap events: record with --heap"]
    assert merged(fleet, "--command", "batch", command="top")["total"] == 10 * MS
    late = merged(fleet, "--from", "15s", "--to", "16050ms")
    assert (late["bytes"], late["unreadable"], len(late["recordings"])) == (11 * 300, 0, 1)
    assert "has no process of 'other'" in \
        reel("leaks", "--merge", fleet, "--command", "other", status=2).stderr


def test_samples_of_another_event_are_not_added_to_time(tmp_path):
    for number, event in enumerate(["cpu-clock", "cycles"], 1):
        trace = host_trace(event, sources=CPU, cpu_event=event, recording_id=number)
        trace.process(7).sample(MS, "main")
        trace.write(tmp_path / f"{event}.reel")
    report = merged(tmp_path, command="top")
    assert report["total"] == 10 * MS and "cycles.reel counts cycles" in report["warnings"][0]


def test_suppressions_apply_to_every_recording(fleet, tmp_path):
    report = merged(fleet, "--suppressions", "/dev/stdin", input="leak:retry\nleak:nothing\n")
    assert report["suppressed_bytes"] == 59_700
    assert report["warnings"][-1] == "1 suppression matched nothing: leak:nothing"
    gate = ["leaks", "--merge", fleet, "--fail-on", "growing"]
    reel(*gate, "--write-suppressions", tmp_path / "known", status=1)
    reel(*gate, "--suppressions", tmp_path / "known")


def test_successive_recordings_of_a_host_are_pointed_out(tmp_path):
    for hour in range(3):
        write_host(tmp_path, f"{hour}", 10, host="web", wall_clock_start=(hour + 1) * 3600 * SECOND)
    assert merged(tmp_path)["warnings"][0].startswith("2 recordings began after another of the")


@pytest.mark.parametrize("option", ["--pid=1", "--watch", "--objects", "--baseline=x"])
def test_options_for_one_recording_are_refused(fleet, option):
    assert f"--merge cannot go with {option.split('=')[0]}, since" in \
        reel("leaks", "--merge", fleet, option, status=2).stderr


def test_no_trace_in_a_folder_is_overwritten(fleet):
    for option in "-o", "--write-suppressions":
        assert "being read" in \
            reel("leaks", "--merge", fleet, option, fleet / "a.reel", status=2).stderr
    assert "standard input" in reel("leaks", "--merge", "-", status=2).stderr


def test_debug_files_are_read_once_for_each_build(tmp_path):
    programs = [symbols.build(tmp_path / level, f"-{level}") for level in ("O1", "O2")]
    traces = []
    for number in range(8):
        program = programs[number % 2]
        frames = symbols.frames_at(program, symbols.addresses_in(program)[number::8])
        traces.append(symbols.write_frames(tmp_path / f"{number}.reel", frames,
                                           recording_id=number + 1))
    options = ["folded", "--symbols=lines"]

    def stacks(text):
        return Counter({line.rpartition(" ")[0]: int(line.rpartition(" ")[2])
                        for line in text.splitlines()})

    def opens(*paths):
        log = tmp_path / "calls"
        text = run("strace", "-f", "-e", "trace=openat", "-o", log, REEL, *options, "--merge",
                   *paths, env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}).stdout
        return stacks(text), [log.read_text().count(f'"{program}"') for program in programs]

    together, times = opens(*traces)
    assert together == sum((stacks(reel(*options, trace).stdout) for trace in traces), Counter())
    assert any(stack.count(";") > 1 for stack in together), "no frame is inlined"
    assert times == opens(*traces[:2])[1] and all(times)


def test_the_page_shows_hosts_flame_graphs_and_recordings(browser, tmp_path):
    for number in range(12):
        write_host(tmp_path, f"<web-{number}>", 1000 * (number % 2),
                   labels={"version": f"<i>2.{number % 2}"})
    reel("report", "--merge", tmp_path, OWN_NAMES, "-o", tmp_path / "fleet.html")
    browser.open(tmp_path / "fleet.html")
    card = browser.find(".site[open]").text
    assert "with version=<i>2.1: in 6 of its 6 recordings" in card
    assert card.count("<web-") == 3 + 6 and card.count("16.7%") == 6
    browser.follow("Flame graphs")
    assert {"load_table", "remember"} < set(browser.labels())
    browser.zoom("handle")
    assert "load_table" not in browser.labels()
    browser.follow("Growing")
    assert browser.texts("#flames h2") == ["580 KiB is in places that grow"]
    browser.follow("Recordings")
    assert len(browser.texts("#recordings tr")) == 13
    assert not browser.errors()
