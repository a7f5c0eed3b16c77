"""--unit, on cgroups that are laid out as systemd does it, in both versions of the hierarchy."""
from itertools import product

import pytest

import guest
from support.harness import RECORD, reel_json

USER = "user.slice/user-1000.slice/user@1000.service"

# Each process, by a name of the test's, and its cgroup.
PLACES = {
    "master": "system.slice/web.service",
    "helper": "system.slice/web.service/payload",
    "namesake": "system.slice/web.service2.service",
    "contained": "system.slice/docker-1.scope/system.slice/web.service",
    "dotted": "system.slice/php8.2-fpm.service",
    "escaped": "system.slice/_cpu.service",
    "main": "system.slice/system-db.slice/db@15-main.service",
    "other": "system.slice/system-db.slice/db@15-other.service",
    "users": f"{USER}/app.slice/sync.service",
    "moved": "elsewhere",
}

CHOICES = {
    "web": {"master", "helper", "moved"},
    "web.service": {"master", "helper", "moved"},
    "php8.2-fpm": {"dotted"},
    "cpu": {"escaped"},
    "db@15-main": {"main"},
    "db@": {"main", "other"},
    "system-db.slice": {"main", "other"},
    "sync": {"users"},
    "user@1000": {"users"},
    "docker-1.scope": {"contained"},
}

REFUSALS = {
    "wbe": "no process runs in the unit 'wbe.service': did you mean web.service",
    "db@15": "did you mean db@15-main.service or db@15-other.service",
    "absent": "see whether it is running",
}

SCRIPT = """
reel-record --unit web 2>/out/no-systemd
set -e
{mount}
mkfifo /tmp/moved
sh -c 'sleep 1000 & echo $! >/tmp/moved; wait' &
master=$!
read moved </tmp/moved
place() {{
    eval pid=\\$$1
    [ "$pid" ] || {{ sleep 1000 & pid=$!; }}
    mkdir -p $tree/$2; echo $pid >$tree/$2/cgroup.procs; echo $pid >/out/$1.pid
}}
{places}
for unit in {choices}; do
    reel-record --counters task-clock -d 1ms --unit $unit -o /out/$unit.reel
done
for unit in {refusals}; do ! reel-record --unit $unit 2>/out/$unit.said; done
"""

MOUNTS = {
    "v2": "tree=/sys/fs/cgroup",
    "v1": "tree=/tmp/systemd; mkdir $tree; mount -t cgroup -o none,name=systemd cgroup $tree",
}


@pytest.fixture(scope="module", params=product(guest.KERNELS, MOUNTS), ids="-".join)
def out(request, tmp_path_factory):
    kernel, version = request.param
    folder = tmp_path_factory.mktemp("guest")
    script = SCRIPT.format(
        mount=MOUNTS[version], choices=" ".join(CHOICES), refusals=" ".join(REFUSALS),
        places="\n".join(f"place {name} {path}" for name, path in PLACES.items()))
    guest.run(kernel, script, [RECORD], folder)
    return folder


@pytest.mark.parametrize("unit", CHOICES)
def test_a_unit_gives_its_processes_and_their_descendants(out, unit):
    names = {int((out / f"{name}.pid").read_text()): name for name in PLACES}
    rows = reel_json("info", out / f"{unit}.reel")["processes"]
    assert {names[row["pid"]] for row in rows} == CHOICES[unit]


@pytest.mark.parametrize("unit", REFUSALS)
def test_a_unit_without_processes_is_refused(out, unit):
    assert REFUSALS[unit] in (out / f"{unit}.said").read_text()


def test_a_machine_without_systemd(out):
    assert "no process here is in a unit of systemd" in (out / "no-systemd").read_text()
