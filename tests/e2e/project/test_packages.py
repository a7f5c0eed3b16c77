"""Reel installed outside the checkout: by cmake, from the Debian packages and from the tarball."""
import json
import os
import re

import pytest

from support.harness import BUILD, ROOT, run
from support.heap import each_path
from support.needs import need_program
from support.targets import built


@pytest.fixture(scope="module")
def packages():
    run("cmake", "--build", BUILD, "--target", "packages")
    return BUILD / "packages"


@pytest.fixture(scope="module", params=["cmake", "deb", "tarball"])
def prefix(request, packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "cmake":
        run("cmake", "--install", BUILD, "--prefix", folder)
        return folder
    if request.param == "deb":
        for package in packages.glob("*.deb"):
            run("dpkg-deb", "--extract", package, folder)
        return folder / "usr"
    [tarball] = packages.glob("*.tar.gz")
    run("tar", "-xf", tarball, "-C", folder)
    [top] = folder.iterdir()
    return top


@each_path
def test_the_installed_programs_do_their_job(tmp_path, prefix, via):
    trace = tmp_path / "trace.reel"
    run(prefix / "bin" / "reel-record", "-o", trace, "--via", via, "--", built("leak"))
    report = run(prefix / "bin" / "reel", "leaks", "--json", trace).stdout
    assert json.loads(report)["bytes"] == 4000064


@pytest.mark.parametrize("prefix", ["tarball"], indirect=True)
def test_the_tarball_keeps_its_paths_and_needs_no_library(prefix):
    assert re.fullmatch(r"reel-record-[\d.]+-\w+", prefix.name) and (prefix / "LICENSE").exists()
    for program in ["reel", "reel-record"]:
        assert "INTERP" not in run("readelf", "-l", prefix / "bin" / program).stdout


def test_the_rpm_requires_no_other_package(packages):
    [package] = packages.glob("*.rpm")
    required = run("rpm", "--query", "--package", "--requires", package).stdout
    assert re.fullmatch(r"(rpmlib\(.*\n)+", required)


def test_installed_programs_and_their_pages(tmp_path, prefix):
    assert sorted(os.listdir(prefix / "share" / "reel" / "sql")) == sorted(os.listdir(ROOT / "sql"))
    analyzer = prefix / "bin" / "reel"
    assert "bpf" not in run("readelf", "-d", analyzer).stdout
    assert run(analyzer, "record", "--version", env={}).stdout.startswith("reel-record ")

    commands = re.findall(r"^  ([a-z]+)  ", run(analyzer, "--help").stdout, re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        page = run("man", "--warnings", "-M", prefix / "share" / "man", f"reel-{command}",
                   env={**os.environ, "MANWIDTH": "200"})
        assert page.stderr == "" and re.search(rf"NAME\n +reel-{command} - \w", page.stdout)
        for option in re.findall(r"^  (--[a-z-]+)", run(analyzer, command, "--help").stdout,
                                 re.MULTILINE):
            assert option in page.stdout


def test_the_unit_is_installed_and_systemd_finds_no_fault(tmp_path, prefix):
    unit = (prefix / "lib/systemd/system/reel@.service").read_text()
    # systemd looks for the program only in the machine's own folders.
    instance = tmp_path / "reel@web.service"
    instance.write_text(unit.replace("\nExecStart=reel-", f"\nExecStart={prefix}/bin/reel-"))
    # An unknown key gets a warning, and the status 0.
    result = run(need_program("systemd-analyze"), "verify", "--man=no", instance)
    assert result.stdout + result.stderr == "" and "--unit %i" in unit


@pytest.mark.parametrize("name, wanted, unwanted", [
    ("reel", ["libdwarf", "libzstd", "libelf"], ["libbpf", "capstone"]),
    ("reel-record", ["libbpf", "libzstd", "libcapstone"], ["libdwarf", "clang"])])
def test_dependencies(packages, name, wanted, unwanted):
    [package] = packages.glob(name + "_*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert [word for word in wanted + unwanted if word in depends] == wanted


@pytest.mark.parametrize("line, offers", [
    ("reel le", "leaks"), ("reel leaks --old", "--older-than"), ("reel top --space s", "slab"),
    ("reel-record --buffer p", "perf"), ("reel record --dur", "--duration"),
    ("reel-record --fol", "--follow"), ("reel-record -- ls --h", "")])
def test_completion(line, offers):
    script = f"""source {ROOT}/packaging/completion.bash
                 COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}
                 _reel ${{COMP_WORDS[0]}}; echo ${{COMPREPLY[*]}}"""
    path = f"{BUILD / 'bin'}:{os.environ['PATH']}"
    assert run("bash", "-c", script, env={"PATH": path}).stdout.strip() == offers
