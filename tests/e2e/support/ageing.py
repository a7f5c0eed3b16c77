"""Drives tests/fixtures/ageing.c under the recorder, and checks its leaks."""
from contextlib import contextmanager

from support.harness import RECORD, reel_json
from support.heap import room_for
from support.processes import resume, started
from support.reports import OWN_NAMES, by_function, site_of, up_to_main
from support.targets import built

ROUNDS = 3000
MOST_PHASES = 21  # that a test runs


def command(rounds=ROUNDS):
    return [built("ageing"), rounds]


@contextmanager
def recorded(trace, via, *options, prefix=(), rounds=ROUNDS):
    """The recorder, once the target has started. Its `target` is that pid."""
    with started(*prefix, RECORD, "-o", trace, "--via", via, *room_for(MOST_PHASES * rounds, via),
                 *options, "--", *command(rounds)) as recorder:
        recorder.target = int(recorder.stdout.readline())
        yield recorder


def run_phases(process, count=1):
    for _ in range(count):
        resume(process)
        assert process.stdout.readline() == "done\n"


def leaks_in(*files):
    return reel_json("leaks", *files, OWN_NAMES)


def assert_all_leaks(phases, *files):
    report = leaks_in(*files)
    assert by_function(report, "ageing") == {"leak_at_start": (7000, 7),
                                             "leak_in_phase": (50 * phases, phases)}
    assert up_to_main(site_of(report, "leak_at_start")) == ["leak_at_start", "main"]
    assert not report["uncertain"]
    return report
