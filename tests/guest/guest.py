#!/usr/bin/python3
"""Runs a shell script as root on one of Debian's kernels, in QEMU under software emulation.

The guest has two CPUs, busybox, no network, and copies of the given files at their own paths, with
their shared libraries. The script starts in the caller's folder, with the given programs on its
PATH. What it leaves in /out comes back. Busybox's own commands win over programs of the same name,
unless those are called by path. A warning of the kernel's ends the guest without results.

An arm64 guest takes its libraries from a root that fetch-arm64-root.sh has unpacked. Its clock
follows its instructions and skips its sleeps, so the host's load does not show in it.

With --systemd, this machine's systemd is the first process, and the script runs as a service. Of
Debian's units the guest has only the journal and the targets that services count on.

    tests/guest/guest.py 6.1 --file build/samples/leak --out results -- 'leak; uname -r >/out/r'
"""
import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterable, Optional, Union

from machines import MACHINES, Machine, kernel_image

HERE = Path(__file__).resolve().parent

# The x86-64 guests for a suite that is to hold on every kernel. Most are left to `./dev test-all`.
KERNELS = ["6.1", "6.12", "newest", "5.10"] if os.environ.get("REEL_THOROUGH") else ["6.1"]
# The same for a suite that is about the BPF programs.
BPF_KERNELS = KERNELS + ["6.1-legacy"] * ("5.10" in KERNELS)

SYSTEMD = Path("/lib/systemd/systemd")
SYSTEMD_FILES = [
    SYSTEMD, SYSTEMD.with_name("systemd-journald"), Path("/bin/systemctl"), Path("/bin/journalctl"),
    Path("/etc/os-release"), *SYSTEMD.parent.glob("systemd-executor"),  # from version 255 on
    *(SYSTEMD.with_name("system") / unit for unit in (
        "sysinit.target", "basic.target", "multi-user.target", "systemd-journald.service",
        "systemd-journald.socket"))]

# Enough of this machine's Python for `-I -S -c`.
PYTHON = Path("/usr/bin/python3").resolve()
PYTHON_FILES = [PYTHON, *(Path("/usr/lib", PYTHON.name, part) for part in ("encodings", "os.py"))]

EM_X86_64 = 62

AnyPath = Union[str, Path]


class GuestError(Exception):
    """The guest did not bring back a result."""


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str
    dmesg: str


def module(kernel: str, name: str) -> Path:
    return kernel_image(machine_of(kernel).kernel).with_name(f"{name}.ko")


def machine_of(kernel: Union[str, Machine]) -> Machine:
    return MACHINES[kernel] if isinstance(kernel, str) else kernel


def why_unavailable(machine: Machine) -> Optional[str]:
    kernel = machine.kernel
    if not machine.root and platform.machine() != machine.architecture:
        return "it runs this machine's programs, so it does not apply to another architecture"
    if machine.root and not machine.root.is_dir():
        return f"{machine.root} is missing; tests/guest/fetch-arm64-root.sh fetches it"
    for program in (machine.qemu, "busybox", "cpio"):
        if not shutil.which(program):
            return f"{program} is not installed; ./dev test installs it"
    for file in (kernel_image(kernel), module(kernel, "brd"), module(kernel, "overlay")):
        if not file.is_file():
            return f"{file} is missing; tests/guest/fetch-kernels.sh fetches it"
    return None


def require(kernel: Union[str, Machine]) -> None:
    """Skips the calling test if this guest cannot run."""
    import pytest
    machine = machine_of(kernel)
    reason = why_unavailable(machine)
    if reason:
        pytest.skip(f"no {machine.kernel} guest: {reason}")


def shared_libraries(file: Path) -> list[Path]:
    with open(file, "rb") as stream:
        header = stream.read(20)
    if header[:4] != b"\x7fELF" or header[18] != EM_X86_64:
        return []
    listing = subprocess.run(["ldd", file], capture_output=True, text=True).stdout
    return [Path(path) for path in re.findall(r"(?:=> |^\t)(/.*) \(0x", listing, re.MULTILINE)]


def copy_into(root: Path, path: Path) -> None:
    """Copies a file or folder to the same path below root, with every symlink on the way to it."""
    here = Path("/")
    for index, part in enumerate(path.parts[1:], 2):
        here = here.parent if part == ".." else here / part
        copy = root / here.relative_to("/")
        if here.is_symlink():
            if not copy.is_symlink():
                copy.symlink_to(os.readlink(here))
            copy_into(root, here.parent.joinpath(os.readlink(here), *path.parts[index:]))
            return
        if here.is_dir():
            copy.mkdir(exist_ok=True)
    if here.is_dir():
        for entry in here.iterdir():
            # Following a link only once ends the cycles that links to folders can make.
            if entry.exists() and not (root / entry.relative_to("/")).is_symlink():
                copy_into(root, entry)
    elif not copy.exists():
        shutil.copy2(here, copy)
        for library in shared_libraries(here):
            copy_into(root, library)


def build_initramfs(machine: Machine, work: Path, files: list[Path], script: str,
                    systemd: bool) -> Path:
    root = work / "root"
    (root / "guest").mkdir(parents=True)
    for file in files + SYSTEMD_FILES * systemd:
        if not file.exists():
            raise GuestError(f"{file} does not exist")
        copy_into(root, file)
    (root / Path.cwd().relative_to("/")).mkdir(parents=True, exist_ok=True)
    (root / "etc").mkdir(exist_ok=True)
    for name, text in (("passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n"),
                       ("group", "root:x:0:\nnogroup:x:65534:\n")):
        (root / "etc" / name).write_text(text)
    busybox = f"{machine.root}/bin/busybox" if machine.root else shutil.which("busybox")
    shutil.copy(busybox or "busybox", root / "guest" / "busybox")
    drivers = kernel_image(machine.kernel).with_name("drivers")
    if drivers.is_dir():
        shutil.copytree(drivers, root / "guest" / "drivers")
    shutil.copy(HERE / "init.sh", root / "init")
    if systemd:
        shutil.copy(HERE / "guest.service", root / "guest")

    folders = dict.fromkeys(str(file.parent) for file in files if file.is_file())
    (root / "guest" / "script").write_text(
        f"PATH={shlex.quote(':'.join([*folders, '']))}$PATH; cd {shlex.quote(os.getcwd())}; "
        f"{script}\n")
    with open(work / "initramfs", "wb") as archive:
        for layer in filter(None, (machine.root, root)):
            subprocess.run("find . -print0 | cpio --quiet -0 -o -H newc -R 0:0", shell=True,
                           cwd=layer, stdout=archive, check=True)
    shutil.rmtree(root)
    return work / "initramfs"


def boot(machine: Machine, work: Path, initramfs: Path, memory_mib: int, timeout: float) -> Path:
    """Returns the disk with the results. NVMe is the one fast driver that most have built in."""
    disk, console = work / "disk", work / "console"
    with open(disk, "wb") as sparse:
        sparse.truncate(memory_mib << 20)
    console.write_text("")
    # The self-tests only take time.
    options = f"quiet panic=-1 panic_on_warn=1 cryptomgr.notests {machine.boot_options}"
    # The CPUs take turns. With a host thread each, one now and then keeps a stale translation of
    # code that the kernel is patching, with the patch's int3 in it, and the guest panics or spins.
    command = [
        machine.qemu, *machine.qemu_options, "-accel", "tcg,thread=single", "-cpu", machine.cpu,
        "-smp", "2", "-m", str(memory_mib),
        "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "file:console",
        "-kernel", str(kernel_image(machine.kernel)), "-initrd", initramfs.name,
        "-append", options, "-drive", "file=disk,format=raw,if=none,id=results,cache=unsafe",
        "-device", "nvme,drive=results,serial=results"]
    try:
        qemu = subprocess.run(command, cwd=work, stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, timeout=timeout)
        if "guest: results written" in console.read_text(errors="replace"):
            return disk
        problem = f"stopped without results. {qemu.stderr}"
    except subprocess.TimeoutExpired:
        problem = f"did not finish in {timeout:g} s."
    raise GuestError(f"the {machine.kernel} guest {problem} Its console:\n"
                     f"{console.read_text(errors='replace')[-20000:]}")


def unpack(disk: Path, out: Optional[Path]) -> Result:
    texts = {}
    with tarfile.open(disk, "r:") as archive:
        for member in archive:
            folder, _, name = member.name.partition("/")
            contents = archive.extractfile(member) if member.isfile() or member.islnk() else None
            if contents and folder == "result":
                texts[name] = contents.read().decode(errors="replace")
            elif contents and out:
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                with open(out / name, "wb") as copy:
                    shutil.copyfileobj(contents, copy)
    return Result(int(texts["status"]), texts["stdout"], texts["stderr"], texts["dmesg"])


def execute(machine: Machine, script: str, files: Iterable[AnyPath], out: Optional[AnyPath],
            timeout: float, memory_mib: int, systemd: bool) -> Result:
    reason = why_unavailable(machine)
    if reason:
        raise GuestError(reason)
    with tempfile.TemporaryDirectory(prefix="reel-guest-") as folder:
        work = Path(folder)
        paths = [Path(file).absolute() for file in files]
        initramfs = build_initramfs(machine, work, paths, script, systemd)
        memory_mib += 2 * initramfs.stat().st_size >> 20
        disk = boot(machine, work, initramfs, memory_mib, timeout)
        return unpack(disk, Path(out) if out else None)


def run(kernel: Union[str, Machine], script: str, files: Iterable[AnyPath] = (),
        out: Optional[AnyPath] = None, status: Optional[int] = 0, timeout: float = 300,
        memory_mib: int = 1024, systemd: bool = False) -> Result:
    """For tests: skips if there is no guest, and checks the exit status unless it is None."""
    require(kernel)
    result = execute(machine_of(kernel), script, files, out, timeout, memory_mib, systemd)
    assert status in (None, result.returncode), \
        f"the script exited with {result.returncode}:\n{result.stdout}{result.stderr}"
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernel", choices=MACHINES)
    parser.add_argument("--file", action="append", default=[], help="a file or folder to copy in")
    parser.add_argument("--out", help="the folder that receives the files in /out")
    parser.add_argument("--timeout", type=float, default=300, help="in seconds")
    parser.add_argument("--memory", type=int, default=1024, help="in MiB")
    parser.add_argument("--systemd", action="store_true", help="boot systemd")
    parser.add_argument("--cpu", help="another of QEMU's CPU models")
    parser.add_argument("--root", type=Path, help="another root for an arm64 guest")
    parser.add_argument("script")
    options = parser.parse_intermixed_args()
    machine = MACHINES[options.kernel]
    machine = replace(machine, cpu=options.cpu or machine.cpu, root=options.root or machine.root)
    try:
        result = execute(machine, options.script, options.file, options.out,
                         options.timeout, options.memory, options.systemd)
    except GuestError as error:
        print(f"guest: {error}", file=sys.stderr)
        return 125
    sys.stdout.write(result.stdout)
    sys.stderr.write(result.stderr)
    return result.returncode


if __name__ == "__main__":
    sys.exit(main())
