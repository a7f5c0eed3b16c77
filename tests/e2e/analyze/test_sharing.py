"""`reel report --redact`, and who can read what `reel` writes."""
import os
import shutil
import stat
from pathlib import Path

import pytest

from support import mixed_trace
from support.harness import REEL, reel, run
from support.needs import WITHOUT_CAPABILITIES, needs_root
from support.pages import unpacked
from support.symbols import addresses_in, build, frames_at
from support.written_trace import MS, Frame, Trace

OUTPUTS = ["report", "report --redact", "flame", "leaks --json", "info", "replay",
           "export --format pprof"]


@pytest.fixture
def trace(tmp_path):
    return mixed_trace.server(tmp_path / "t.reel")


def secretive_trace(folder, frames, **ending):
    trace = Trace(host="SECRET", command="reel-record -- app SECRET")
    for pid in (100, 200):
        app = trace.process(pid, f"/SECRET/app{pid}")
        trace.note(pid * MS, "cannot probe /SECRET/libx.so: it throws")
        for number, frame in enumerate(frames):
            app.alloc((pid + number) * MS, (number + 1) << 12, pid, [frame])
    return trace.write(folder / "SECRET.reel", **ending)


@pytest.mark.parametrize("window, processes", [
    ([], []), (["--from", "120ms", "--to", "230ms"], []), ([], ["--pid", "200"]),
    ([], ["--command", "/SECRET/app100"])])
def test_it_is_the_page_of_the_redacted_trace(tmp_path, window, processes):
    trace = secretive_trace(tmp_path, [Frame(f"f{n}", "/SECRET/libx.so") for n in range(50)])
    reel("cut", trace, "--redact", *window, *processes, "-o", "the redacted trace", cwd=tmp_path)
    expected = reel("report", "the redacted trace", *window, "--symbols=recorded", cwd=tmp_path)
    options = ["--redact", *window, *processes]
    assert reel("report", trace, *options).stdout == expected.stdout
    piped = reel("report", "-", *options, input=trace.read_bytes(), text=False)
    assert piped.stdout.decode() == expected.stdout


def test_the_page_has_lines_and_no_secret(tmp_path):
    program = build(tmp_path / "SECRET")
    other_build = frames_at(build(tmp_path / "SECRET", name="other"), [1], build_id="00" * 20)
    trace = secretive_trace(tmp_path, frames_at(program, addresses_in(program, 50)) + other_build,
                            finish=False)
    assert "SECRET" in reel("report", trace).stdout
    (tmp_path / "temporary").mkdir()
    result = reel("report", trace, "--redact", env={"TMPDIR": str(tmp_path / "temporary")})
    page = unpacked(result.stdout)
    assert "SECRET" not in page and "/tests/fixtures" not in page
    assert "inlined.c" in page
    assert "the redacted trace ends early" in result.stdout
    assert "frames in other lack detail" in result.stderr
    assert not list((tmp_path / "temporary").iterdir())


def test_errors_name_their_cause_and_leave_no_page(trace, tmp_path):
    command = ["report", trace, "--redact", "-o", tmp_path / "page"]
    assert f"{trace} has no process 7" in reel(*command, "--pid", "7", status=2).stderr
    assert "in /nowhere (set TMPDIR): No such file" in \
        reel(*command, env={"TMPDIR": "/nowhere"}, status=2).stderr
    assert not (tmp_path / "page").exists()


def mode_of_output(path, *arguments, **options):
    reel(*arguments, "-o", path, umask=0o022, **options)
    assert path.stat().st_size
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def public(trace, public_folder):
    """A copy of the trace that everyone may read."""
    copy = Path(shutil.copy(trace, public_folder))
    copy.chmod(0o644)
    return copy


@pytest.mark.parametrize("command", OUTPUTS)
def test_an_output_is_as_private_as_the_trace(public, tmp_path, command):
    trace, output = public, tmp_path / "output"
    for mode, new, replaced in [(0o600, 0o600, 0o600), (0o640, 0o600, 0o600),
                                (0o644, 0o644, 0o664)]:
        trace.chmod(mode)
        assert mode_of_output(output, *command.split(), trace) == new
        output.chmod(0o664)
        assert mode_of_output(output, *command.split(), trace) == replaced
        output.unlink()


def test_a_private_folder_makes_it_private(public, tmp_path):
    public.parent.chmod(0o750)
    assert mode_of_output(tmp_path / "a", "report", public) == 0o600


def test_any_private_input_makes_it_private(public, tmp_path):
    trace, private = public, mixed_trace.server(public.with_name("private.reel"))
    private.chmod(0o600)
    assert mode_of_output(tmp_path / "a", "diff", trace, private) == 0o600
    assert mode_of_output(tmp_path / "b", "leaks", trace, "--baseline", private) == 0o600
    assert mode_of_output(tmp_path / "c", "report", "-", input=trace.read_bytes(),
                          text=False) == 0o600


def test_who_has_the_old_file_open_cannot_read_the_new_one(trace, tmp_path):
    trace.chmod(0o600)
    (tmp_path / "page").write_text("old")
    with (tmp_path / "page").open() as old:
        reel("report", trace, "-o", tmp_path / "page")
        assert old.read() == "old"


@needs_root
def test_under_sudo_the_caller_can_open_it(trace, tmp_path):
    trace.chmod(0o600)
    for _ in ("new", "replaced"):
        reel("report", trace, "-o", tmp_path / "page", env={"SUDO_UID": "1000", "SUDO_GID": "1001"})
        assert (tmp_path / "page").stat()[stat.ST_UID:stat.ST_GID + 1] == (1000, 1001)


@needs_root
def test_a_file_that_cannot_be_made_private_gets_a_warning(trace, tmp_path):
    trace.chmod(0o600)
    page = tmp_path / "theirs" / "page"
    page.parent.mkdir(0o755)
    page.touch()
    page.chmod(0o666)
    for path in (page, page.parent):
        os.chown(path, 65534, 65534)
    assert f"cannot make {page} private" in \
        run(*WITHOUT_CAPABILITIES, REEL, "report", trace, "-o", page).stderr
