"""The gate exits with 1 for a failure, and with 3 for a trace that cannot answer."""
import pytest

from support.harness import record, reel, reel_json
from support.targets import compile_target
from support.verdicts import addresses, findings, service, steps
from support.written_trace import MS, SECOND, Frame, Trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def test_growth_fails_and_a_full_cache_passes(path):
    reel("leaks", service(path, caches=["main;cache"]), "--fail-on", "growing")
    result = reel("leaks", service(path, ["main;leak"], ["main;cache"]), "--fail-on=growing",
                  "--json", status=1)
    assert result.stderr == \
        "reel: memory grows in 1 place, in leak, and --fail-on growing allows none\n"
    assert "lost, growing" in reel("leaks", path, "--fail-on=grown", status=2).stderr.replace(
        " or", ",")


@pytest.mark.parametrize("flaw, over, on, cause", [
    ("silent", 3, 3, "no allocation was seen"), ("cut", 3, 3, "it is cut short or damaged"),
    ("loss", 0, 3, "events were lost"), ("gap", 0, 3, "went unseen"),
    ("note", 0, 3, "the recorder warned")])
def test_a_trace_that_cannot_answer(path, flaw, over, on, cause):
    trace = Trace()
    app = trace.process(100)
    if flaw != "silent":
        app.alloc(1, 0x10, 10, "main")
    {"loss": lambda: trace.loss(1, 2, 3), "gap": lambda: trace.gap(1, 2, "why"),
     "note": lambda: trace.note(2, "the heap of sh is unseen")}.get(flaw, lambda: None)()
    trace.write(path, SECOND, finish=flaw != "cut")
    reel("leaks", path)
    reel("leaks", path, "--fail-over=10", status=over)
    assert cause in reel("leaks", path, "--fail-on=growing", status=on).stderr
    reel("diff", path, path, "--fail-over=0", status=over)
    reel("leaks", path, "--fail-over=9", "--fail-on=growing", status=3 if flaw == "silent" else 1)


def test_a_window_after_the_exit_saw_nothing(path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(1, 0x10, 10, "main")
    app.exit(2 * SECOND)
    trace.process(101).alloc(3 * SECOND, 0x10, 10, "main")
    trace.write(path, 10 * SECOND)
    assert reel("leaks", path, "--pid=100", "--from=5s", "--fail-over=0",
                status=3).stdout.startswith("No allocation was seen")
    reel("leaks", path, "--pid=101", "--from=5s", "--fail-over=0")


def test_processes_too_brief_for_a_trend_do_not_pass(path):
    trace = Trace()
    trace.process(100, "sh").alloc(0, 0x10, 1000, "main;start_up")
    job = trace.process(101, "job", start=SECOND)
    job.alloc(SECOND, 0x10, 5000, "main;leak")
    job.exit(SECOND + 400 * MS)
    result = reel("leaks", trace.write(path, 10 * SECOND), "--fail-on=growing", status=3)
    assert "is too short" in result.stderr and "no growth was found" not in result.stdout
    reel("leaks", path, "--fail-on=growing", "--command=sh")


def test_a_heap_that_misses_most_of_the_rss_does_not_pass(path):
    trace = Trace()
    app = trace.process(100)
    app.alloc(0, 0x10, 10, "main")
    for step, time in steps():
        app.rss(time + 1, step + 2 << 22, step + 1 << 22, step + 1 << 22)
    trace.write(path, 10 * SECOND)
    assert "misses much" in reel("leaks", path, "--fail-on=growing", status=3).stderr
    reel("leaks", path, "--fail-over=10")


def job(path, size=100, length=10 * SECOND, cleans_up=False, finish=True):
    """It adds 200 blocks and exits, beside a helper that runs on."""
    trace = Trace()
    trace.process(101, "helper").alloc(0, 0x10, 1, "main")
    app = trace.process(100)
    kept = [next(addresses) for _ in steps()]
    for step, time in steps(length):
        app.alloc(time, kept[step], size, "main;add")
    for address in kept if cleans_up else ():
        app.free(length, address)
    app.exit(length)
    return trace.write(path, length, finish=finish)


@pytest.mark.parametrize("before, after, status", [
    ({}, {"size": 300}, 0), ({}, {"size": 500}, 1), ({"finish": False}, {}, 3),
    ({"cleans_up": True}, {}, 1), ({"cleans_up": True}, {"cleans_up": True}, 0),
    ({}, {"cleans_up": True}, 0)])
def test_a_baseline_excuses_no_worse_growth(path, tmp_path, before, after, status):
    reel("leaks", job(path, **after), "--baseline", job(tmp_path / "old.reel", **before),
         "--fail-on=growing", status=status)


def test_a_finished_job_is_not_excused_by_taking_longer(path, tmp_path):
    old = job(tmp_path / "old.reel", length=2 * SECOND)
    job(path, size=300, length=6 * SECOND)
    assert "40,000 bytes" in reel("diff", old, path, "--fail-over=0", status=1).stderr
    reel("leaks", path, "--baseline", old, "--fail-over=0", status=1)


def test_a_diff_of_growth_counts_what_the_shutdown_freed(path, tmp_path):
    report = reel_json("diff", job(tmp_path / "old.reel", cleans_up=True), job(path),
                       "--of=growing")
    assert [finding["change"] for finding in report["findings"]] == [report["change"]]


def test_a_flight_recorders_trace_is_as_long_as_its_blocks_took(path, tmp_path):
    trace = Trace()
    app = trace.process(100)
    for step, time in steps():
        if step == 120:
            trace.checkpoint(time)
        app.alloc(time, next(addresses), 100, "main;leak", live=step < 120)
    trace.write(path, 10 * SECOND)
    whole = service(tmp_path / "whole.reel", ["main;leak"])
    reel("diff", whole, path, "--fail-over=0")
    reel("leaks", path, "--baseline", whole, "--fail-over=0")


def test_lost_needs_a_scan(path):
    service(path, caches=["main;cache"])
    assert "it has no scan" in reel("leaks", path, "--fail-on=lost,growing", status=3).stderr
    reel("leaks", service(path, ["main;leak"]), "--fail-on=lost,growing", status=1)


def test_a_stripped_static_program_does_not_pass(path, tmp_path):
    record(path, "--", compile_target(tmp_path, "leak.c", "-static", "-s"))
    assert reel("leaks", path, "--fail-over=0",
                status=3).stdout.startswith("No allocation was seen")


def test_a_baseline_excuses_what_it_has(path, tmp_path):
    old = service(tmp_path / "old.reel", ["main;known.isra.0"], ["main;cache", "main;turns_bad"])
    service(path, ["main;moved;known"], ["main;cache"], length=30 * SECOND)
    reel("leaks", path, "--baseline", old, "--fail-on=growing", "--fail-over=0")
    service(path, ["main;known", "main;turns_bad"], ["main;cache"])
    assert "in turns_bad" in reel("leaks", path, "--baseline", old, "--fail-on=growing",
                                  status=1).stderr
    assert {each["function"]: each["in_baseline"] for each in findings(path, "--baseline", old)} \
        == {"known": True, "turns_bad": False, "cache": True}
    service(path, ["main;known"], ["main;cache", "main;new_cache"])
    result = reel("leaks", path, "--baseline", old, "--fail-over=900K", status=1)
    assert "1,000,000 bytes leaked beyond the baseline" in result.stderr
    assert ", in the baseline" in result.stdout
    assert "cannot read" in reel("leaks", path, "--baseline", tmp_path / "no", status=2).stderr
    assert "is the baseline" in reel("leaks", path, "--baseline", old, "-o", old, status=2).stderr


def test_written_suppressions_hide_today_and_not_tomorrow(path, tmp_path):
    file = tmp_path / "known.supp"
    odd = ["Cache::put(char const*)", "a$b #c\nleak:*", Frame("", address=0x1234, offset=4)]
    service(path, [["main", name, "xmalloc"] for name in odd], ["main;cache"])
    reel("leaks", path, "--write-suppressions", file)
    assert reel_json("leaks", path, "--suppressions", file, "--fail-over=0")["warnings"] == \
        ["1.0 MiB in 601 blocks is suppressed"]
    service(path, ["main;tomorrow;xmalloc"], ["main;cache"])
    reel("leaks", path, "--suppressions", file, "--fail-on=growing", status=1)

    reel("leaks", path, "--write-suppressions", file, "--fail-on=growing", status=1)
    assert [line for line in file.read_text().splitlines() if line[:1] not in "#"] == \
        ["leak:^tomorrow$"]
    for clash in (["--suppressions", file], ["-o", file]):
        reel("leaks", path, "--write-suppressions", file, *clash, status=2)
    reel("leaks", path, "--write-suppressions", path, status=2)
    assert "tomorrow" in file.read_text() and findings(path)


def test_a_suppression_that_hides_more_is_warned_of(path, tmp_path):
    service(path, ["main;serve", "main;serve;parse"])
    assert "the suppression for serve also hides all that it calls, such as parse" in \
        reel("leaks", path, "--write-suppressions", tmp_path / "known.supp").stderr


def test_diff_fails_over_a_rise_but_not_for_a_longer_recording(path, tmp_path):
    old = service(tmp_path / "old.reel", ["main;leak"], ["main;cache"])
    service(path, ["main;leak"], ["main;cache"], length=30 * SECOND)
    text = reel("diff", old, path, "--fail-over=0").stdout
    assert "the lengths differ, 10.0 s and 30.0 s: growth is 2.0 KiB/s before and 2.0" in text
    report = reel_json("diff", old, path)
    assert (report["change"], report["expected"], report["before_ns"], report["after_ns"]) == \
        (40_000, 1_060_000, 10 * SECOND, 30 * SECOND)

    service(path, ["main;leak", "main;new;xmalloc"], ["main;cache"], length=30 * SECOND)
    assert "rose by 60,000 bytes for equal lengths" in \
        reel("diff", old, path, "--fail-over=58K", status=1).stderr
    first = reel_json("diff", old, path, "--fail-over=59K")["findings"][0]
    assert (first["function"], first["before_bytes_per_second"]) == ("new", None)
    assert "--of cpu has no use for --fail-over" in \
        reel("diff", old, path, "--of=cpu", "--fail-over=0", status=2).stderr


def test_diff_compares_the_totals_of_programs_that_ran_to_their_end(path, tmp_path):
    old = service(tmp_path / "old.reel", ["main;leak"], exits=True)
    service(path, ["main;leak"], length=30 * SECOND, exits=True)
    assert "both ran to their end" in reel("diff", old, path, "--fail-over=1K", status=1).stdout
    assert "2.0 KiB/s      2.0 KiB/s" in reel("diff", old, path, "--of=allocated").stdout


def test_diff_marks_what_sampling_could_have_made(path, tmp_path):
    def sampled(file, counts):
        trace = Trace(sample_interval=1 << 20)
        app = trace.process(100)
        for number, name in enumerate(name for name in counts for _ in range(counts[name])):
            app.alloc(MS, number + 1 << 8, 64, ["main", name])
        return trace.write(file)

    old = sampled(tmp_path / "old.reel", {"same": 20, "grew": 20})
    sampled(path, {"same": 25, "grew": 60})
    report = reel_json("diff", old, path)
    assert {row["function"]: row["within_noise"] for row in report["findings"]} == \
        {"same": True, "grew": False}
    assert "same (within the noise)\n" in reel("diff", old, path, "--fail-over=0", status=1).stdout
    reel("diff", old, sampled(path, {"same": 25, "grew": 22}), "--fail-over=0")
