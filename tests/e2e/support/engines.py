"""Query engines for the exported tables: DuckDB, or Spark if REEL_SPARK names its conda prefix."""
import json
import os
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.harness import ROOT
from support.needs import need_program
from support.processes import started, wait_until

SQL = ROOT / "sql"
TOOLS = ROOT / "tests" / "tools"
SPARK = os.environ.get("REEL_SPARK") and Path(os.environ["REEL_SPARK"])

SPARK_SETTINGS = """spark.master.rest.enabled false
spark.ui.enabled false
spark.ui.showConsoleProgress false
spark.driver.host 127.0.0.1
spark.executor.memory 768m
spark.executor.cores 1
spark.cores.max 2
spark.sql.catalogImplementation in-memory
spark.sql.shuffle.partitions 2
spark.sql.codegen.wholeStage false
spark.sql.files.openCostInBytes 65536
spark.sql.sources.parallelPartitionDiscovery.threshold 1000
"""
# These JVMs do not live long enough to gain from the optimizing compiler.
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def statements(name):
    return [each for each in re.split(r";$", (SQL / name).read_text(), flags=re.MULTILINE)
            if re.search(r"^[A-Z]", each, re.MULTILINE)]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for _ in range(count)]


class Engine:
    """Talks to one of the programs tests/tools/ask_*."""

    def __init__(self, process):
        self.process = process

    def ask(self, *statements):
        """The rows of the last statement."""
        print(json.dumps(statements), file=self.process.stdin, flush=True)
        rows = json.loads(self.process.stdout.readline(),
                          object_hook=lambda big: int(big["integer"]) if "integer" in big else big)
        assert isinstance(rows, list), rows
        return [tuple(row) for row in rows]

    def open(self, folder):
        """Does what the manual says to do before a query."""
        self.ask(*self.name_tables(folder), *statements("views.sql"), *statements("parameters.sql"))

    def run(self, name):
        return self.ask(*statements(name))


class DuckDB(Engine):
    micros = "epoch_us"

    def name_tables(self, folder):
        return [f"SET VARIABLE reel = '{folder}'", *statements("open-duckdb.sql")]

    def name_events(self, folder):
        self.ask(f"CREATE OR REPLACE TEMPORARY VIEW events AS FROM '{folder}/events/*/*.parquet'")


class Spark(Engine):
    micros = "unix_micros"

    def __init__(self, process, url, folder, settings):
        super().__init__(process)
        self.url, self.folder, self.settings = url, folder, settings

    def name_tables(self, folder):
        return [f"SET reel = {folder}", *statements("open-spark.sql")]

    def name_events(self, folder):
        self.ask("CREATE OR REPLACE TEMPORARY VIEW events USING parquet "
                 f"OPTIONS (path '{folder}/events')")


@contextmanager
def duckdb():
    modules = Path(os.environ.get("REEL_DUCKDB", ""))
    if not (modules / "@duckdb").is_dir():
        pytest.skip("REEL_DUCKDB names no node_modules with DuckDB; ./dev test fetches it")
    with started(need_program("node"), TOOLS / "ask_duckdb.js", stderr=None,
                 env={**os.environ, "NODE_PATH": str(modules)}) as process:
        yield DuckDB(process)


@contextmanager
def logged(log, *command, **options):
    """A server, which gets the time to stop its own children."""
    with open(log, "w") as file, started(*command, stdout=file, stderr=subprocess.STDOUT,
                                         cwd=log.parent, **options) as server:
        try:
            yield server
        finally:
            server.terminate()
            server.wait()


@contextmanager
def spark(folder):
    """A master and two workers on loopback. An application takes half of each worker."""
    [home] = {path.resolve() for path in SPARK.glob("lib/python*/site-packages/pyspark")}
    (folder / "spark-defaults.conf").write_text(SPARK_SETTINGS)
    settings = {"SPARK_HOME": str(home), "SPARK_CONF_DIR": str(folder),
                "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
                "SPARK_LOCAL_DIRS": str(folder), "JAVA_TOOL_OPTIONS": QUICK_START,
                "PYSPARK_PYTHON": str(SPARK / "bin/python3")}
    environment = {**os.environ, **settings}
    [port] = free_ports(1)
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:
        def start(name, role, *arguments):
            stack.enter_context(logged(
                folder / f"{name}.log", home / "bin/spark-class",
                f"org.apache.spark.deploy.{role.lower()}.{role}", "--host", "127.0.0.1",
                "--webui-port", 0, *arguments, env=environment))

        def master_says(text):
            return (folder / "master.log").read_text().count(text)

        start("master", "Master", "--port", port)
        wait_until(lambda: master_says("New state: ALIVE"), "the master listens")
        for name in ("first", "second"):
            start(name, "Worker", "--cores", 2, "--memory", "2g", "--work-dir", folder / name, url)
        wait_until(lambda: master_says("Registering worker") == 2, "both workers have come")
        driver = stack.enter_context(started(
            SPARK / "bin/python3", TOOLS / "ask_spark.py", url, env=environment, cwd=folder,
            stderr=stack.enter_context(open(folder / "driver.log", "w"))))
        stack.callback(driver.communicate)
        yield Spark(driver, url, folder, settings)
