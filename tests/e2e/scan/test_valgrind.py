"""The verdicts on real programs, against valgrind's. `pytest -s` prints both."""
import os
import sys

import pytest

from support.harness import reel, run
from support.needs import need_program
from support.reports import leaks
from support.scans import CLASSES, EVERY_BLOCK, scan, totals, valgrind_verdicts

AS_IT_ENDS = ["--run-libc-freeres=no", "--run-cxx-freeres=no"]


def perl(folder):
    return [need_program("perl"), "-e", "my %h; $h{$_} = [$_, 'x' x 50] for 1..20000; exit 0"]


def git(folder):
    command = [need_program("git"), "-C", folder, "-c", "user.name=a", "-c", "user.email=a@invalid"]
    run(*command, "init", "-q")
    for version in range(5):
        (folder / "file").write_text("".join(f"{line * version}\n" for line in range(500)))
        run(*command, "add", "file")
        run(*command, "commit", "-qm", version)
    return [*command, "log", "-p"]


def sqlite3(folder):
    """Its `.exit` with a status leaves the database open."""
    return [need_program("sqlite3"), ":memory:",
            "create table t as with recursive n(i) as (select 1 union all select i + 1 from n "
            "where i < 5000) select i, printf('%050d', i) from n", ".exit 1"]


def python3(folder):
    return [sys.executable, "-BS", "-c", "import json; json.dumps([{n: n} for n in range(2000)])"]


def curl(folder):
    (folder / "page").write_text("text\n" * 1000)
    return [need_program("curl"), "-q", "-s", (folder / "page").as_uri()]


def bash(folder):
    return [need_program("bash"), "-c",
            'declare -A a; f() { a[$1]="v$1"; }; for ((i = 0; i < 500; i++)); do f $i; done']


def cc1(folder):
    """Its collector takes 32 KiB for each region of addresses, so a macro makes the heap large."""
    (folder / "input.c").write_text(f'#define TEXT "{"x" * 12000000}"\n' + "".join(
        f"struct s{n} {{ int a; }}; extern int f{n}(struct s{n} *);\n#define M{n} {n}\n"
        for n in range(500)))
    return [run("cc", "-print-prog-name=cc1").stdout.strip(), "-quiet", "-nostdinc",
            folder / "input.c", "-o", folder / "output.s"]


@pytest.mark.parametrize("program", [perl, git, sqlite3, python3, curl, bash, cc1])
def test_classes_agree_with_valgrind(tmp_path, program):
    command = program(tmp_path)
    options = {"env": {"PATH": os.defpath, "HOME": str(tmp_path), "PERL_HASH_SEED": "1",
                       "PYTHONHASHSEED": "1"}, "status": 1 if program is sqlite3 else 0}
    expected = totals(valgrind_verdicts(tmp_path, *command, options=AS_IT_ENDS, **options))
    trace = scan(tmp_path, *command, **options)
    report = leaks(trace, EVERY_BLOCK)
    found = report["classes"]
    print(f"\n{program.__name__}:", *(f"{kind} {found[kind]:,} / {expected[kind]:,}"
                                      for kind in CLASSES), sep="  ")
    assert not report["uncertain"] and not found["unscanned"]
    for kind in CLASSES:
        assert found[kind] == pytest.approx(expected[kind], abs=0.01 * sum(expected.values()))
    assert found["lost"] + found["indirect"] <= expected["lost"] + expected["indirect"]
    reel("leaks", trace, "--fail-on", "lost", status=1 if expected["lost"] else 0)
