"""Real programs with a little work for each, and where an independent peak heap comes from."""
import os
import re
import shutil
import signal
import socket
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable, Optional

import pytest

from support.browser import CHROMIUM_FLAGS
from support.go import build_go
from support.harness import run
from support.needs import need_program
from support.processes import wait_until

SYSTEM_PATH = "/usr/bin:/usr/sbin:/usr/local/bin"


@dataclass
class Program:
    """It runs in a folder of its own. `../inputs` has what write_inputs and `prepare` made."""
    name: str
    command: list
    shows: str  # this is in its output if it has done its work
    # "valgrind", or a pattern for the bytes that it counts itself, which are most of its heap.
    oracle: Optional[str] = "valgrind"
    uncounted: int = 0  # how many bytes its own count may leave out
    status: int = 0
    prepare: Optional[Callable] = None  # takes the inputs' folder
    before: Optional[list] = None  # a command that runs untraced in its folder
    client: Optional[Callable] = None  # takes its folder, talks to it, stops it, and returns text
    environment: dict = field(default_factory=dict)
    unseen: str = ""  # what a report may say that it has missed
    cuts_stacks: bool = False  # it runs code on stacks of its own
    has_stragglers: bool = False  # processes that may end after its first
    logs: bool = False  # its standard error has times or pids
    refuses_root: bool = False
    differs_as_root: bool = False  # so valgrind must run it as root too


def write_inputs(inputs):
    words = [f"{number * 7919 % 10007:x} {number} word{number % 97}" for number in range(20000)]
    (inputs / "words").write_text("\n".join(words) + "\n")
    (inputs / "other-words").write_text("\n".join(words[::2] + ["the end"]) + "\n")
    (inputs / "rows.json").write_text(
        "[" + ",".join(f'{{"id": {row}, "tag": "t{row % 13}"}}' for row in range(3000)) + "]")
    (inputs / "hello.c").write_text('#include <stdio.h>\nint main(void) { puts("hello"); }\n')
    (inputs / "bin").mkdir()


def is_open_to_all(path):
    return all(folder.stat().st_mode & 0o005 == 0o005 for folder in Path(path).resolve().parents)


def link_or_copy(source, destination):
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy2(source, destination)


def share_rust(inputs):
    """rustup keeps a toolchain in its user's home, which others may be unable to enter."""
    root = Path(run(need_program("rustc"), "--print", "sysroot").stdout.strip())
    if (inputs / "bin" / "rustc").exists():
        return
    if not is_open_to_all(root / "bin"):
        for part in "bin", "lib":
            shutil.copytree(root / part, inputs / "rust" / part, symlinks=True,
                            copy_function=link_or_copy)
        root = inputs / "rust"
    for name in "rustc", "cargo":
        (inputs / "bin" / name).symlink_to(root / "bin" / name)
    (inputs / "crate" / "src").mkdir(parents=True)
    (inputs / "crate" / "Cargo.toml").write_text('[package]\nname = "sum"\nversion = "0.1.0"\n')
    (inputs / "crate" / "src" / "main.rs").write_text(
        'fn main() { println!("sum {}", (1..101).sum::<u32>()); }\nfn spare() {}\n')


def share_node(inputs):
    node = Path(need_program("node")).resolve()
    (os.symlink if is_open_to_all(node) else shutil.copy)(node, inputs / "bin" / "node")


def compile_java(inputs):
    (inputs / "Buffers.java").write_text("""
        import java.lang.management.*;
        import java.nio.ByteBuffer;
        public class Buffers {
            public static void main(String[] arguments) throws Exception {
                ByteBuffer[] kept = new ByteBuffer[200];
                Thread worker = new Thread(() -> {
                    for (int index = 0; index < kept.length; index++)
                        kept[index] = ByteBuffer.allocateDirect(1 << 20);
                });
                worker.start();
                worker.join();
                for (var pool : ManagementFactory.getPlatformMXBeans(BufferPoolMXBean.class))
                    System.out.println(pool.getName().concat(" ") + pool.getMemoryUsed());
                System.out.println(kept.length);
            }
        }""")
    run(need_program("javac"), "-J-XX:TieredStopAtLevel=1", "Buffers.java", cwd=inputs)


def compile_go(inputs):
    shutil.move(build_go(inputs, """package main
        // #include <malloc.h>
        // static void *volatile kept;
        // static void take(void) { kept = malloc(10000); }
        // static size_t in_use(void) { return mallinfo2().uordblks; }
        import "C"
        import ("fmt"; "sync")
        func main() {
            var workers sync.WaitGroup
            for worker := 0; worker < 8; worker++ {
                workers.Add(1)
                go func() { for block := 0; block < 100; block++ { C.take() }; workers.Done() }()
            }
            workers.Wait()
            fmt.Println("eight workers\\nown figure", C.in_use())
        }"""), inputs / "bin" / "with-cgo")


def make_repository(inputs):
    git = [need_program("git"), "-c", "user.name=A", "-c", "user.email=a@example.invalid",
           "-c", "commit.gpgsign=false", "-C", inputs / "repository"]
    (inputs / "repository").mkdir()
    run(*git, "init")
    for name in "words", "other-words":
        shutil.copy(inputs / name, inputs / "repository" / "file")
        run(*git, "add", "file")
        run(*git, "commit", "-m", name)


def find_postgres(inputs):
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not folders:
        pytest.skip("postgresql is not installed")
    for name in "initdb", "postgres", "psql":
        (inputs / "bin" / name).symlink_to(folders[-1].with_name(name))


def connect(path):
    def attempt():
        connection = socket.socket(socket.AF_UNIX)
        if connection.connect_ex(str(path)) == 0:
            return connection
        connection.close()
    return wait_until(attempt, f"a server listens at {path}", interval=0.02)


def exchange(path, request):
    """Returns all that the server says until it closes the connection."""
    with connect(path) as connection, connection.makefile(newline="") as replies:
        connection.sendall(request.encode())
        return replies.read()


def configure_nginx(inputs):
    temporary = "".join(f"{kind}_temp_path .; " for kind in
                        ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (inputs / "nginx.conf").write_text(f"""
        daemon off; worker_processes 2; pid pid; error_log stderr; events {{}}
        http {{ access_log off; {temporary}
                server {{ listen unix:socket; root {inputs}; }} }}""")


def ask_nginx(folder):
    pages = [exchange(folder / "socket", f"GET /{name} HTTP/1.0\r\n\r\n")
             for name in ["hello.c", "absent"] * 20]
    pid = wait_until(lambda: (folder / "pid").read_text(), "nginx has written its pid")
    os.kill(int(pid), signal.SIGQUIT)
    return re.sub(r"Date: .*", "", "".join(pages))


def ask_redis(folder):
    fill = "for key = 1, 2000 do redis.call('set', key, string.rep('x', 10200)) end"
    said = exchange(folder / "socket", f'EVAL "{fill}" 0\r\nDBSIZE\r\nINFO memory\r\nQUIT\r\n')
    exchange(folder / "socket", "SHUTDOWN NOSAVE\r\n")
    peak = re.search(r"used_memory_peak:(\d+)", said)[1]
    return f"keys {said.split()[1]}\nown figure {peak}\n"


def ask_postgres(folder):
    def psql(*commands, **options):
        return run(folder.parent / "inputs" / "bin" / "psql", "-XAt", "-h", folder, "-U", "owner",
                   "-d", "postgres", *(f"-c{command}" for command in commands), **options)

    wait_until(lambda: psql("select", status=None).returncode == 0, "postgres answers")
    said = psql("create table numbers as select generate_series(1, 20000) as number",
                "create index on numbers (number)", "select 'sum', sum(number) from numbers",
                "begin", "declare kept scroll cursor for select repeat('x', 1000) || number "
                "from numbers order by 1", "move 1 in kept",
                "select 'own figure ' || sum(total_bytes) from pg_backend_memory_contexts").stdout
    os.kill(int((folder / "data" / "postmaster.pid").read_text().split()[0]), signal.SIGINT)
    return said


# A line of this form varies from run to run, and is left out when outputs are compared.
OWN_FIGURE = r"own figure (\d+)"
MIB = 1 << 20
WORDS = "../inputs/words"

PAGE = ("data:text/html,<script>document.write("
        "Array.from({length: 1000}, (_, index) => index).reduce((sum, next) => sum + next))"
        "</script>")
PHP = """
    $base = new SQLite3(':memory:');
    $base->exec('create table t as with recursive n(i) as (select 1 union all select i + 1 from n
                 where i < 4000) select i, zeroblob(1000) from n');
    $page = new DOMDocument();
    $page->loadXML('<a>' . str_repeat('<b>é</b>', 3000) . '</a>');
    echo $base->querySingle('select count(*) from t'), ' ', mb_strlen($page->textContent);"""
NODE = """
    const kept = Array.from({length: 200}, () => Buffer.alloc(1 << 20));
    require('zlib').gzip(kept[0], (error, bytes) => console.log('packed', bytes.length > 0,
        '\\nown figure ' + process.memoryUsage().arrayBuffers, '\\n', kept.length));"""
SQL = ("create table t as select value, hex(zeroblob(50)) from generate_series(1, 20000); "
       "create index i on t(value); select sum(value) from t")

PROGRAMS = [
    Program("bash", ["bash", "-c", "for n in {1..3000}; do a[n]=$n; done; echo ${#a[@]} "
                     "$(echo piped | tr p P); exit 7"], "3000 PiPed", status=7),
    Program("bc", ["bc", "-lq", "../inputs/pi.bc"], "3.14159",
            prepare=lambda inputs: (inputs / "pi.bc").write_text("scale=200\n4*a(1)\nquit\n")),
    Program("cargo", ["cargo", "run", "--offline", "--quiet"], "sum 5050", oracle=None,
            prepare=share_rust, before=["cp", "-r", "../inputs/crate/.", "."]),
    Program("chromium", ["chromium", *CHROMIUM_FLAGS, "--user-data-dir=profile", "--dump-dom",
                         PAGE], "499500", oracle=None, logs=True, has_stragglers=True,
            # Its sandbox, which root must do without, has a network namespace.
            unseen="cannot reach the recorder, as from another network namespace"),
    Program("clang", ["clang", "-O2", "-S", "-o-", "../inputs/hello.c"], "puts", oracle=None),
    Program("cmake", ["cmake", "-E", "sha256sum", WORDS], "words"),
    Program("diff", ["diff", WORDS, "../inputs/other-words"], "> the end", status=1),
    Program("find", ["find", "/usr/include/linux", "-name", "bpf*.h"], "bpf.h"),
    Program("gawk", ["gawk", "{ seen[$1] = $0 } END { print length(seen) }", WORDS], "10007"),
    Program("gcc", ["gcc", "-O2", "-S", "-o-", "../inputs/hello.c"], "puts"),
    Program("git", ["git", "--git-dir=../inputs/repository/.git", "log", "--stat"],
            "1 file changed", prepare=make_repository),
    Program("go", ["with-cgo"], "eight workers", OWN_FIGURE, prepare=compile_go, cuts_stacks=True),
    Program("grep", ["grep", "-E", "^(a|b)+[0-9]* .*word9+$", WORDS], "word9"),
    Program("java", ["java", "-XX:-UsePerfData", "-Xmx256m", "-cp", "../inputs", "Buffers"],
            "200", r"direct (\d+)", 40 * MIB, prepare=compile_java),
    Program("jq", ["jq", "-c", "group_by(.tag) | map(length)", "../inputs/rows.json"], "[231,"),
    Program("lua", ["lua5.4", "-e", "t = {} for n = 1, 20000 do t[n] = 'n' .. n end print(#t)"],
            "20000"),
    Program("make", ["make", "-j2", "-Orecurse", "--eval", "a: b c; @echo made $^",
                     "--eval", "b c:; @true"], "made b c"),
    Program("nginx", ["nginx", "-p", ".", "-e", "stderr", "-c", "../inputs/nginx.conf"], "puts",
            prepare=configure_nginx, client=ask_nginx, logs=True, differs_as_root=True),
    Program("node", ["node", "-e", NODE], "packed true", OWN_FIGURE, 16 * MIB, prepare=share_node),
    Program("objdump", ["objdump", "-d", "/usr/bin/true"], ".text"),
    Program("openssl", ["openssl", "dgst", "-sha512", WORDS], "512"),
    Program("perl", ["perl", "-MList::Util=sum", "-lane", "$h{$F[0]} = $_; END { print sum "
                     "map 1, keys %h }", WORDS], "10007", environment={"PERL_HASH_SEED": "0"}),
    Program("php", ["php", "-r", PHP], "4000 3000"),
    Program("postgres", ["postgres", "-D", "data", "-F", "-c", "listen_addresses=", "-c",
                         "unix_socket_directories=..", "-c", "work_mem=64MB", "-c", "jit=off"],
            "sum|200010000", OWN_FIGURE, 4 * MIB, prepare=find_postgres, client=ask_postgres,
            before=["initdb", "-N", "--wal-segsize=1", "-U", "owner", "data"], logs=True,
            refuses_root=True),
    Program("python", ["python3", "-Sc", "import json; print(len(json.load(open("
                       "'../inputs/rows.json'))))"], "3000",
            environment={"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"}),
    Program("redis", ["redis-server", "--port", "0", "--unixsocket", "socket", "--save", "",
                      "--logfile", "log"], "keys :2000", OWN_FIGURE, MIB, client=ask_redis),
    Program("ruby", ["ruby", "--disable-gems", "-e", "GC.disable; "
                     "p (1..5000).map { |n| n.to_s * 100 }.size"], "5000"),
    Program("rustc", ["rustc", "--emit=metadata", "../inputs/crate/src/main.rs"],
            "never used", prepare=share_rust),
    Program("sed", ["sed", "-nE", "H; ${x; s/word[0-9]+/w/g; s/.*\\n//p}", WORDS], "19999 w"),
    Program("sort", ["sort", "-S8M", "--parallel=2", "-k2,2nr", WORDS], "19999"),
    Program("sqlite", ["sqlite3", ":memory:", SQL], "200010000"),
    Program("tar", ["tar", "-cvzf", "archive", "-C", "../inputs", "words"], "words"),
    Program("tcl", ["tclsh", "../inputs/list.tcl"], "20000", prepare=lambda inputs: (
        inputs / "list.tcl").write_text(f"puts [expr [llength [read [open {WORDS}]]] / 3]\n")),
    Program("xz", ["xz", "-dc", "../inputs/words.xz"], "19999",
            prepare=lambda inputs: run("xz", "-k1", inputs / "words")),
    Program("zstd", ["zstd", "-T2", "--no-progress", WORDS, "-o", "packed"], "packed"),
]
