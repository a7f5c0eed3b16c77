"""How the Parquet export treats its folder, and what it refuses."""
import os
import re
import resource
import signal

import pytest

from support import mixed_trace, written_fleet
from support.harness import reel

TABLES = ["blocks", "costs", "findings", "recordings", "stacks"]


@pytest.fixture
def trace(tmp_path):
    return mixed_trace.server(tmp_path / "t.reel", recording_id=0xabc)


def export(folder, *arguments, **options):
    return reel("export", *arguments, "--format=parquet", "-o", folder, **options)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes()
            for path in folder.rglob("*") if path.is_file()}


def test_a_repeated_export_replaces_itself(tmp_path, trace):
    export(f"{tmp_path}/tables/", trace)
    first = contents(tmp_path / "tables")
    [name] = {path.split("/", 1)[1] for path in first}
    assert re.fullmatch(r"day=2023-11-14/0000000000000abc-[0-9a-f]{16}\.parquet", name)
    assert sorted(first) == [f"{table}/{name}" for table in TABLES]
    export(tmp_path / "tables", "-", input=trace.read_bytes(), text=False)
    assert contents(tmp_path / "tables") == first


@pytest.mark.parametrize("mode, file_mode, folder_mode", [(0o600, 0o600, 0o700),
                                                          (0o644, 0o640, 0o750)])
def test_tables_are_as_private_as_the_trace(tmp_path, public_folder, mode, file_mode, folder_mode):
    trace = mixed_trace.server(public_folder / "t.reel")
    trace.chmod(mode)
    export(tmp_path / "tables", trace, umask=0o027)
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in tmp_path.glob("tables/**/*")} \
        == {(False, file_mode), (True, folder_mode)}
    assert (tmp_path / "tables").stat().st_mode & 0o777 == folder_mode


def test_a_failed_write_leaves_the_earlier_export(tmp_path, trace):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest - 1, largest - 1))

    export(tmp_path / "tables", trace, "--step=1ms")
    earlier = contents(tmp_path / "tables")
    export(tmp_path / "other", trace)
    largest = max(map(len, contents(tmp_path / "other").values()))
    assert "File too large" in export(tmp_path / "tables", trace, status=2,
                                      preexec_fn=limit_files).stderr
    assert contents(tmp_path / "tables") == earlier


def test_no_symlink_in_the_folder_is_followed(tmp_path, trace):
    for name in ("tables", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "tables" / "blocks").symlink_to(tmp_path / "elsewhere")
    assert "cannot write" in export(tmp_path / "tables", trace, status=2).stderr
    assert os.listdir(tmp_path / "elsewhere") == []
    assert os.listdir(tmp_path / "tables") == ["blocks"]


def test_a_bad_recording_is_named_and_the_rest_are_written(tmp_path, trace):
    good = [written_fleet.write_host(tmp_path, number) for number in range(2)]
    (tmp_path / "empty.reel").touch()
    cut = tmp_path / "cut.reel"
    cut.write_bytes(trace.read_bytes()[:-1])
    said = export(tmp_path / "tables", "--merge", *good, cut, tmp_path / "empty.reel",
                  status=2).stderr
    assert re.search(r"empty\.reel.* left out", said) and f"reel: {cut} ends early" in said
    assert len(contents(tmp_path / "tables")) == 3 * len(TABLES)

    slab = mixed_trace.hostile(tmp_path / "slab.reel")
    said = export(tmp_path / "slabs", "--merge", *good, slab, "--space=slab", status=2).stderr
    assert "record with --kmem" in said and "2 of 3 recordings could not be exported" in said
    assert len(contents(tmp_path / "slabs")) == len(TABLES)


@pytest.mark.parametrize("options, message", [
    ("--format parquet", "add -o FOLDER"), ("--format parquet -o -", "add -o FOLDER"),
    ("--format parquet -o t.reel", "cannot write into t.reel: Not a directory"),
    ("--format parquet -o no/such", "No such file"),
    ("--format parquet -o out --from 1ms", "has no use for --from"),
    ("--format parquet -o out --of wall", "has no use for --of"),
    ("--format csv -o out --merge", "--format csv lists the events of one recording")])
def test_bad_usage(tmp_path, trace, options, message):
    assert message in reel("export", trace, *options.split(), status=2, cwd=tmp_path).stderr
    assert os.listdir(tmp_path) == ["t.reel"]
