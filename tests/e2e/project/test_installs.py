"""The packages, installed as a user would in bare roots of Debian 11, 12 and 13."""
import json
import os
import platform
import shutil
from dataclasses import replace

import pytest

import guest
from machines import ARM64_ROOTS, CACHE, MACHINES
from support.glibcs import Sysroot
from support.harness import BUILD, ROOT, run
from support.heap import HEAP_PATHS
from support.needs import does_not_apply_if

pytestmark = does_not_apply_if(not os.environ.get("REEL_INSTALLS"), "./dev test-installs runs this")

SAMPLE = ROOT / "samples" / "leak.c"


def check_leaks(report):
    line = SAMPLE.read_text().splitlines().index("\tkeep(malloc(4000));") + 1
    frame = report["sites"][0]["stack"][0]
    assert (report["bytes"], frame["function"], frame["line"]) == \
        (4000064, "remember_request", line)


class FreshRoot:
    """A copy of a bare root, with the packages and the sample `leak` in /tmp."""

    def __init__(self, release, folder):
        self.release, self.folder = release, CACHE / "roots" / release
        self.run("apt-get update")
        run("cp", "-a", self.folder, folder)
        self.folder = folder
        for package in (BUILD / "packages").glob("reel*"):
            shutil.copy(package, folder / "tmp")
        run("gcc", *Sysroot("bullseye").flags, "-g", SAMPLE, "-o", folder / "tmp" / "leak")

    def run(self, script, **options):
        return run(ROOT / "tests" / "fresh-root.sh", self.release, self.folder, "sh", "-ec",
                   f"cd /tmp; {script}", timeout=3600, **options)

    def apt_install(self, packages):
        self.run(f"DEBIAN_FRONTEND=noninteractive apt-get install -y {packages}")

    def leaks(self, options):
        return json.loads(self.run(f"reel record -o a.reel {options} -- ./leak; "
                                   "reel leaks --json a.reel").stdout)

    def check_recordings(self, paths=HEAP_PATHS):
        for via in paths:
            check_leaks(self.leaks(f"--via {via}"))

    def files_of_reel(self):
        return list((self.folder / "usr").rglob("*reel*"))


@pytest.fixture
def fresh_root(tmp_path):
    yield lambda release: FreshRoot(release, tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


def test_the_debian_packages_on_the_release_that_made_them(fresh_root):
    root = fresh_root(platform.freedesktop_os_release()["VERSION_CODENAME"])
    root.apt_install("./reel_*.deb ./reel-record_*.deb")
    root.check_recordings()
    root.run("apt-get purge -y reel reel-record")
    assert root.files_of_reel() == []


@pytest.mark.parametrize("release", ["bullseye", "bookworm", "trixie"])
def test_the_tarball(fresh_root, release):
    root = fresh_root(release)
    root.run(f"tar -xf reel-*-{platform.machine()}.tar.gz -C /usr/local --strip-components=1")
    root.check_recordings()
    assert root.leaks("--scan")["bytes"] == 4000064

    # Each of these would have a static glibc load modules of the root's own.
    root.apt_install("libnss-systemd libdebuginfod1")
    assert "systemd" in (root.folder / "etc" / "nsswitch.conf").read_text()
    assert root.run("reel-record -o b.reel --user daemon -- id -un").stdout == "daemon\n"
    (root.folder / "tmp" / "known").write_text("leak:remember_request\n", "utf-16")
    report = root.run("reel leaks --json --suppressions known a.reel").stdout
    assert json.loads(report)["bytes"] == 64
    assert "asks no debuginfod server" in \
        root.run("rm leak; DEBUGINFOD_URLS=file:///tmp reel leaks a.reel").stderr


def test_the_rpm(fresh_root):
    """Debian 11 has the rpm of RHEL 9. Its database is empty, so any requirement would fail."""
    root = fresh_root("bullseye")
    root.apt_install("rpm")
    root.run(f"rpm --install reel-*.{platform.machine()}.rpm; rpm --verify reel")
    root.check_recordings()
    root.run("rpm --erase reel")
    assert root.files_of_reel() == []


def test_packages_without_bpf_are_made_where_libbpf_is_too_old(fresh_root):
    root = fresh_root("bullseye")
    assert "reel-record is built without BPF" in root.run("/reel/dev package").stderr
    root.apt_install("/reel/build/packages/*.deb")
    root.run("gcc -g /reel/samples/leak.c -o leak")  # its libdwarf cannot read DWARF 5
    root.check_recordings(["preload", "inject"])
    assert root.leaks("--scan")["bytes"] == 4000064

    cause = "this takes BPF, and reel-record was built without libbpf 1.0 or later"
    for options in ["--via uprobe", "--cpu", "--off-cpu", "--kmem", "--count user:main"]:
        assert cause in root.run(f"reel-record -o b.reel {options} -- ./leak", status=125).stderr
    table = root.run("reel-record --check").stdout
    rows = {row[:24].strip(): row[24:] for row in table.splitlines()}
    allowed = {what for what, verdict in rows.items() if verdict.startswith("yes")}
    assert allowed == {"--heap --via preload", "--heap --via inject", "other users' processes"}
    assert {cause in rows[what] for what in rows.keys() - allowed} == {True}


def test_the_arm64_tarball_on_debian_11(tmp_path):
    root, leak = ARM64_ROOTS / "bullseye", tmp_path / "leak"
    libraries = root / "usr/lib/aarch64-linux-gnu"
    run("aarch64-linux-gnu-gcc", f"--sysroot={root}", f"-B{libraries}", f"-L{libraries}", "-g",
        SAMPLE, "-o", leak)
    [tarball] = (BUILD / "arm64" / "packages").glob("*.tar.gz")
    guest.run(replace(MACHINES["arm64-6.1"], root=root), f"""
        set -e; tar -xzf {tarball} -C /tmp; PATH=$(echo /tmp/reel-record-*/bin):$PATH
        for via in {" ".join(HEAP_PATHS)}; do
            reel record -o /tmp/a.reel --via $via -- leak
            reel leaks --json /tmp/a.reel >/out/$via
        done""", [tarball, leak], out=tmp_path, timeout=1200)
    for via in HEAP_PATHS:
        check_leaks(json.loads((tmp_path / via).read_text()))
