"""`--fail-on lost`: 1 for a loss, 0 where the scans prove that there is none, and else 3."""
import pytest

from support.harness import reel, reel_json
from support.written_scans import (AFTER_LOSS, DISTURBED, HIDDEN_POINTERS, INHERITED, LOST_ROOT,
                                   PARTIAL, SESSION, UNREADABLE, WALKED, Holder, allocate, refuse,
                                   scan, unrecorded, variable)
from support.written_trace import MS, Trace


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.reel"


def gate(path, *options, status):
    return reel("leaks", path, "--fail-on=lost", *options, status=status).stderr


def job(path, lost=(), held=("intern",), flags=WALKED, scanned=True):
    """Each function after the first of `lost` loses its block with the first one's."""
    trace = Trace()
    app = trace.process(100)
    app.rss(1, 900 << 20, 900 << 20, 900 << 20)
    roots = {variable(name): [Holder(allocate(app, f"main;{name}"))] for name in held}
    holders = [Holder(allocate(app, f"main;{name}")) for name in lost]
    if holders:
        holders[0].children = holders[1:]
        roots[LOST_ROOT] = holders[:1]
    if scanned:
        scan(app, MS, roots, flags, at_exit=True)
    app.exit(MS)
    return trace.write(path)


def census(path, *lost_types):
    trace = Trace(heap_method="census")
    scan(trace.process(100, origin="attached"), MS, {
        variable("cache"): [Holder(unrecorded(9, 100))],
        LOST_ROOT: [Holder(unrecorded(2, 50), type=name) for name in lost_types]})
    return trace.write(path)


def test_a_brief_job_with_an_unexplained_rss_passes_if_nothing_is_lost(path):
    gate(job(path), status=0)
    reel("leaks", path, "--fail-on=lost,growing", status=3)
    assert gate(job(path, ["parse", "copy"]), status=1).endswith(
        "reel: memory is lost in 1 place, in parse, and --fail-on lost allows none\n")


@pytest.mark.parametrize("flag, with_loss", [
    (PARTIAL, 1), (AFTER_LOSS, 1), (UNREADABLE, 3), (DISTURBED, 3), (HIDDEN_POINTERS, 3)])
def test_a_flawed_scan_never_passes_and_a_doubtful_one_never_fails(path, flag, with_loss):
    assert "cannot pass the gate: a scan is" in gate(job(path, flags=flag), status=3)
    gate(job(path, ["parse"], flags=flag), status=with_loss)


@pytest.mark.parametrize("fate, status", [
    ("killed", 3), ("refused", 3), ("scanned, refused", 3), ("refused, scanned", 0),
    ("replaced", 0), ("freed", 0)])
def test_each_process_with_live_blocks_needs_a_scan(path, fate, status):
    trace = Trace()
    app, other = trace.process(100), trace.process(101, "helper")
    scan(app, 1, {variable("names"): [Holder(allocate(app, "main"))]})
    block = allocate(other, "main", time=2)
    for step in fate.split(", "):
        {"killed": lambda: other.exit(3, 9), "refused": lambda: refuse(other, 3, "too large"),
         "scanned": lambda: scan(other, 3, {variable("name"): [Holder(block)]}),
         "replaced": lambda: other.exec(3, "true"),
         "freed": lambda: other.free(3, block.address)}[step]()
    gate(trace.write(path), status=status)
    gate(path, "--pid=100", status=0)


@pytest.mark.parametrize("flags, status", [(WALKED, 1), (WALKED | INHERITED, 0), (DISTURBED, 3)])
def test_unrecorded_loss_fails_unless_it_is_inherited(path, flags, status):
    trace = Trace()
    scan(trace.process(100, origin="fork"), MS, {LOST_ROOT: [Holder(unrecorded(2, 50))]}, flags)
    assert ("100 B that has no site is lost" in gate(trace.write(path), status=status)) == \
        (status == 1)


@pytest.mark.parametrize("blocks, status", [(9, 0), (0, 3)])
def test_a_walk_answers_for_a_process_that_was_idle(path, blocks, status):
    trace = Trace()
    app = trace.process(100, origin="attached")
    scan(app, MS, {variable("cache"): [Holder(unrecorded(blocks, 100))]})
    trace.note(MS, "no allocation was seen: the target made none")
    assert ("no allocation was seen" in gate(trace.write(path), status=status)) == (not blocks)
    text = reel("leaks", path).stdout
    assert text.startswith("Nothing is lost" if blocks else "No allocation was seen")
    assert ("earlier blocks have no stacks" in text) == bool(blocks)


def test_a_census_answers_all_but_growth(path):
    gate(census(path), status=0)
    reel("leaks", path, "--fail-over=900")
    reel("leaks", path, "--fail-over=899", status=1)
    assert "a census" in reel("leaks", path, "--fail-on=growing", status=3).stderr
    gate(census(path, SESSION), status=1)


@pytest.mark.parametrize("before, status", [
    (dict(lost=["parse", "copy"]), 0), (dict(lost=["copy", "parse"]), 0),
    (dict(lost=["parse", "copy"], scanned=False), 0), (dict(lost=["parse"]), 1),
    (dict(lost=["parse"], held=["copy"]), 1)])
def test_a_baseline_excuses_each_function_that_may_have_been_lost(path, tmp_path, before, status):
    options = [job(path, ["parse", "copy"]), "--baseline", job(tmp_path / "b.reel", **before)]
    gate(*options, status=status)
    assert reel_json("leaks", *options)["findings"][0]["in_baseline"] == (not status)


def test_a_scanned_baseline_serves_a_trace_without_scans(path, tmp_path):
    reel("leaks", job(path, ["parse", "copy"], scanned=False), "--fail-over=0", "--baseline",
         job(tmp_path / "b.reel", ["parse", "copy"]))


@pytest.mark.parametrize("before, status", [([SESSION, ""], 0), ([""], 1), ([], 1)])
def test_a_baseline_excuses_unrecorded_loss_by_type(path, tmp_path, before, status):
    gate(census(path, SESSION, ""), "--baseline", census(tmp_path / "b.reel", *before),
         status=status)


def test_written_suppressions_name_every_joined_finding(path, tmp_path):
    known = tmp_path / "known.supp"
    gate(job(path, ["parse", "copy"]), "--write-suppressions", known, status=1)
    assert sorted(line for line in known.read_text().splitlines() if line.startswith("leak")) == \
        ["leak:^copy$", "leak:^parse$"]
    gate(path, "--suppressions", known, status=0)
    reel("leaks", job(path, ["parse", "copy"], held=[], scanned=False), "--fail-over=0",
         "--suppressions", known)


@pytest.mark.parametrize("after, status", [
    (dict(), 0), (dict(lost=["parse"]), 1), (dict(flags=PARTIAL), 3), (dict(scanned=False), 2)])
def test_diff_gates_what_is_lost(path, tmp_path, after, status):
    reel("diff", job(tmp_path / "b.reel"), job(path, **after), "--of=lost", "--fail-over=0",
         status=status)
