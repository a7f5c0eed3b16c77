"""The commands of docs/recipes.md, taken from the page, name the faults that were planted."""
import os
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import guest
from support.go import build_go
from support.harness import BUILD, REEL, ROOT, reel, run
from support.needs import IS_THOROUGH, does_not_apply_if, need_program, needs_root
from support.processes import finish, resume, started
from support.targets import built

PAGE = (ROOT / "docs" / "recipes.md").read_text()
SOURCES = ROOT / "tests" / "fixtures" / "recipes"
PID, DURATION = "4121", "10s"
# The tests run as root already.
PRELUDE = f'set -e; exec 2>&1; sudo() {{ "$@"; }}; PATH={BUILD / "bin"}:$PATH'

SESSIONS = r"^[12]\. open_session  shop\.c:\d+ "
HEADERS = r"^[12]\. parse_header  shop\.c:\d+ "

slow = does_not_apply_if(not IS_THOROUGH, "./dev test-all runs it")


class Recipe:
    def __init__(self, title, folder):
        self.folder = folder
        self.text = PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]
        self.commands = re.findall(r"^    \$ (.*)", self.text, re.MULTILINE)
        self.shown = "\n".join(re.findall(r"^    (?!\$ )(.*)", self.text, re.MULTILINE))

    def quoted(self, start):
        """The commands in its prose that start so."""
        return re.findall(f"`({start} [^`]*)`", self.text)

    def shell(self, pid="", commands=None, prefix=()):
        script = "\n".join(commands or self.commands).replace(PID, str(pid))
        script = script if IS_THOROUGH else script.replace(DURATION, "2s")
        return [*prefix, "bash", "-c", f"{PRELUDE}\n{script}"]

    def run(self, *arguments, **options):
        result = run(*self.shell(*arguments, **options), cwd=self.folder, status=None)
        assert result.returncode == 0, result.stdout
        return result.stdout

    def assert_says(self, output, *patterns):
        """The page's output must have them too. With -s, pytest prints a new one."""
        print(output)
        for pattern in patterns:
            assert re.search(pattern, output, re.MULTILINE)
            assert re.search(pattern, self.shown, re.MULTILINE)


def child_of(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())


@contextmanager
def service(*command, **options):
    with started(*command, **options) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield process.pid
        finally:
            Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


@contextmanager
def isolated(*command):
    """Gives the pid that a command has outside its own namespaces. All inside ends with it."""
    with service("unshare", "--pid", "--mount-proc", "--uts", "--net", "--ipc", "--fork",
                 "--kill-child", *command) as pid:
        yield child_of(pid)


def test_each_recipe_has_a_test():
    tested = re.findall(r'Recipe\("(.*?)"', Path(__file__).read_text())
    assert sorted(re.findall(r"^## (.*)", PAGE, re.MULTILINE)) == sorted(tested)


@slow
@needs_root
def test_a_service_that_leaks(tmp_path):
    recipe = Recipe("A service that leaks", tmp_path)
    with service(built("shop"), "-f") as pid:
        recipe.run(pid, [recipe.commands[0].replace("shop.reel", "fixed.reel")])
    with service(built("shop")) as pid:
        recipe.assert_says(recipe.run(pid), f"{SESSIONS} +growing", f"{HEADERS} +growing")
    for command in recipe.quoted("reel"):
        output = recipe.run(commands=[command])
        if not re.search("-o |timeline|mmap", command):
            assert "open_session" in output
    assert "shop.c" in reel("leaks", tmp_path / "bug.reel", "--symbols", "recorded").stdout


@needs_root
def test_a_census(tmp_path):
    recipe = Recipe("It has leaked for days", tmp_path)
    with service(built("shop")) as pid:
        recipe.assert_says(recipe.run(pid, ["sleep 0.3", *recipe.commands]),
                           "^sessions holds .* is lost", r"\(lost\)\n.* blocks of 11.7 KiB")


@needs_root
def test_a_prefork_server(tmp_path):
    """In a pid namespace, --name can match nothing else."""
    recipe = Recipe("A prefork server", tmp_path)
    with isolated(built("shop"), "-w", 4) as pid:
        output = recipe.run(prefix=["nsenter", "-t", pid, "--pid", "--mount", f"--wd={tmp_path}"])
    recipe.assert_says(output, "recording 5 processes", rf"{SESSIONS}.*, \d processes$")


@slow
def test_a_systemd_service(tmp_path):
    need_program("systemctl")
    recipe = Recipe("A systemd service", tmp_path)
    enable, save, read = recipe.commands
    run("cmake", "--install", BUILD, "--component", "recorder", "--prefix", tmp_path / "usr")
    script = f"""{PRELUDE}
        cp -a {tmp_path}/usr /usr/local
        printf '[Service]\\nUser=nobody\\nExecStart={built("shop")}\\n' \
            >/etc/systemd/system/shop.service
        systemctl start shop
        {enable}
        until grep -q memfd:reel-heap /proc/$(systemctl show -P MainPID shop)/maps; do sleep 1; done
        sleep {DURATION}
        {save}
        until [ -e {read.split()[-1]} ]; do sleep 1; done
        {read}"""
    result = guest.run(guest.KERNELS[0], script, [tmp_path / "usr", built("shop"), REEL],
                       systemd=True)
    recipe.assert_says(result.stdout, SESSIONS)


@slow
@needs_root
def test_a_container(tmp_path):
    recipe = Recipe("A container", tmp_path)
    root = tmp_path / "image"
    (root / "host").mkdir(parents=True)
    shutil.copy(built("shop"), root)
    run("cp", "--parents", *guest.shared_libraries(built("shop")), root)
    with isolated("sh", "-ec", f"mount --bind {root} {root}; cd {root}; pivot_root . host; "
                  "exec /shop") as pid:
        recipe.assert_says(recipe.run(pid), SESSIONS)
    assert "open_session  shop+0x" in reel("leaks", tmp_path / "shop.reel").stdout


@slow
@needs_root
def test_python(tmp_path):
    recipe = Recipe("Python", tmp_path)
    with service("/usr/bin/python3", "shop.py", cwd=SOURCES) as pid:
        recipe.assert_says(recipe.run(pid), r"^1\. open_session\S*  \S*shop\.py:9 +growing")


@slow
def test_the_jvm(tmp_path):
    recipe = Recipe("The JVM", tmp_path)
    run(need_program("javac"), "-d", tmp_path, SOURCES / "Shop.java")
    with service(*recipe.quoted("java")[0].split(), "Shop", cwd=tmp_path) as pid:
        recipe.assert_says(recipe.run(pid), r"^1\. void Shop\.openUpload\(\) .* growing")


@slow
@needs_root
def test_node(tmp_path):
    """V8 decides when to inline the function that leaks."""
    need_program("node")
    recipe = Recipe("node", tmp_path)
    shutil.copy(SOURCES / "shop.js", tmp_path)
    with service(*recipe.quoted("node")[0].split(), "shop.js", cwd=tmp_path) as pid:
        recipe.assert_says(recipe.run(pid), r"^1\. JS:(serve|makeThumbnail) \S*shop\.js")
    assert list(tmp_path.glob("isolate-*.log"))


@slow
@needs_root
def test_go(tmp_path):
    recipe = Recipe("Go", tmp_path)
    program = build_go(tmp_path, (SOURCES / "shop.go").read_text(), "-ldflags=-s -w", name="shop")
    with service(program) as pid:
        recipe.assert_says(recipe.run(pid), r"^1\. main\.lookUp  main\.go:\d+ +growing",
                           r"function\n.*%  main\.openSession")


@needs_root
def test_rss_without_a_heap(tmp_path):
    """The recording ends once the program has done its work, however long that takes."""
    recipe = Recipe("RSS grows but the heap does not", tmp_path)
    commands = [command.replace(DURATION, "5min") for command in recipe.commands]
    with started(built("residents"), "arenas") as program:
        with started(*recipe.shell(int(program.stdout.readline()), commands),
                     cwd=tmp_path) as shell:
            assert shell.stdout.readline() == "reel-record: recording\n"
            resume(program)
            program.stdout.readline()
            os.kill(child_of(shell.pid), signal.SIGTERM)
            output = finish(shell)[0]
    recipe.assert_says(output, r"^RSS rose by \S+ MiB: \S+ MiB of allocator overhead",
                       r"pin free pages:\n.*\n +remember_request")


@needs_root
def test_slow_but_idle(tmp_path):
    recipe = Recipe("Slow but idle", tmp_path)
    with service(built("shop"), "-t", 8) as pid:
        recipe.assert_says(recipe.run(pid), r"function\n.* check_out .*in pthread_mutex_lock",
                           "call_bank .*in usleep")
    assert "call_bank" in (tmp_path / "wall.svg").read_text()


def test_a_ci_gate(tmp_path):
    recipe = Recipe("A CI gate", tmp_path)
    (tmp_path / "run-tests").write_text(f"#!/bin/sh\nexec {built('shop')} -n 1000\n")
    (tmp_path / "run-tests").chmod(0o755)
    recipe.assert_says(recipe.run(), rf"{HEADERS} +lost", "^status 1$", "^passed$")
    assert re.findall("^leak:.*", (tmp_path / "known.supp").read_text(), re.MULTILINE) == \
        ["leak:^parse_header$"]


@slow
@needs_root
def test_a_fleet(tmp_path):
    recipe = Recipe("A fleet", tmp_path)
    record, merge = recipe.commands
    (tmp_path / "traces").mkdir()

    def record_host(number):
        version, flags = ("2.1", []) if number % 2 else ("2.0", ["-f"])
        with service(built("shop"), *flags) as pid:
            recipe.run(pid, [f"hostname web-{number}", record.replace("2.1", version)],
                       prefix=["unshare", "--uts"])

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(record_host, range(12)))
    recipe.assert_says(recipe.run(commands=[merge]), f"{SESSIONS} +growing",
                       "growing only with version=2.1: in 6 of its 6 recordings")
