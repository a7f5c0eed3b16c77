"""The commands of docs/fleet.md on 1,000 recordings: an S3 server, then Spark and DuckDB."""
import json
import os
import re
import textwrap
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import ageing, written_fleet
from support.engines import SPARK, SQL, free_ports, logged
from support.harness import BUILD, ROOT, run
from support.needs import does_not_apply_if
from support.processes import finish, wait_until
from support.written_fleet import exported_leaks, leaks_by_function

pytestmark = does_not_apply_if(not SPARK, "./dev test-spark runs this")

WRITTEN, REAL, PHASES = 990, 10, 4
MANUAL = (ROOT / "docs" / "fleet.md").read_text()


def from_manual(text):
    """The one block of commands that has this text."""
    [block] = [block for block in re.findall(r"(?:^    .*\n)+", MANUAL, re.MULTILINE)
               if text in block]
    return textwrap.dedent(block).replace("/usr/share/reel/sql", str(SQL))


@pytest.fixture
def store(tmp_path, monkeypatch):
    """SeaweedFS on loopback, and the manual's settings for it in the environment."""
    names = [f"-{server}.port{kind}" for server in ("master", "volume", "filer", "s3")
             for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names))))
    folder = tmp_path / "store"
    folder.mkdir()
    (folder / "s3.json").write_text(json.dumps({"identities": [{
        "name": "test", "actions": ["Admin", "Read", "Write", "List"],
        "credentials": [{"accessKey": "KEY", "secretKey": "SECRET"}]}]}))
    settings = from_manual("RCLONE_CONFIG").replace("https://s3.example.com",
                                                    f"http://127.0.0.1:{ports['-s3.port']}")
    for line in settings.splitlines():
        monkeypatch.setenv(*line.split("=", 1))
    monkeypatch.setenv("RCLONE_CONFIG", os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("PATH", f"{BUILD / 'bin'}:{os.environ['PATH']}:{SPARK / 'bin'}")
    with logged(folder / "log", SPARK / "bin/weed", "server", "-dir=.", "-ip=127.0.0.1",
                "-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64",
                "-filer.localSocket=filer.sock", "-s3",
                "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0",
                *(f"{name}={port}" for name, port in ports.items())) as server:
        wait_until(lambda: not run("rclone", "mkdir", "store:reel", status=None).returncode,
                   "the store answers")
        yield
        # Its own shutdown takes half a minute. Killed, it leaves its sockets.
        server.kill()
        for port in ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
                leftover.unlink()


def test_a_thousand_recordings_through_an_object_store(engine, store, tmp_path):
    def shell(commands, **options):
        return run("sh", "-ec", commands, cwd=tmp_path, timeout=900, **options).stdout

    upload = tmp_path / "reel-upload"
    upload.write_text(from_manual("#!/bin/sh"))
    upload.chmod(0o755)
    traces = tmp_path / "traces"
    traces.mkdir()
    with ExitStack() as stack:
        recorders = [stack.enter_context(ageing.recorded(
            traces / f"real{number}.reel", "preload", "--rotate=24K", "--on-file", upload))
            for number in range(REAL)]
        for recorder in recorders:
            ageing.run_phases(recorder, PHASES)
        for recorder in recorders:
            assert "warning" not in finish(recorder)[1]
    (traces / "written").mkdir()
    for number in range(WRITTEN):
        written_fleet.write_host(traces / "written", number)
    shell("reel export --merge traces/written --format parquet -o written\n"
          "rclone copy written store:reel --no-check-dest")

    shell(from_manual("rclone copy store:reel tables"))
    engine.open(tmp_path / "tables")
    assert engine.ask("SELECT count(DISTINCT recording_id), count(*) FROM recordings") == \
        [(WRITTEN + REAL, len(list(traces.rglob("*.reel"))))] != [(WRITTEN + REAL,) * 2]
    merged = leaks_by_function("--merge", traces)
    assert exported_leaks(engine) == merged
    assert merged["leak_in_phase"] == (50 * PHASES * REAL, PHASES * REAL)
    written_fleet.assert_queries(engine, WRITTEN)
    for worker in ("first", "second"):
        [log] = (engine.folder / worker).glob("app-*/*/stderr")
        assert f"{tmp_path}/tables/findings" in log.read_text()

    size, blocks = merged["remember_request"]
    hosts = WRITTEN // 2
    answer = rf"remember_request\W+[\d.e+E]+\W+{hosts}\W+{hosts}\W+{size}\W+{blocks}\b"
    assert re.search(answer, shell(from_manual("duckdb -cmd")))
    assert re.search(answer, shell(from_manual("spark-sql").replace("spark://MASTER:7077",
                                                                    engine.url),
                                   env={**os.environ, **engine.settings}))
