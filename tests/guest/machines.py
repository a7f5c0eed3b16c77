"""The guests: for each kernel that the scripts here fetch or build, what QEMU runs it on."""
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "reel"
ARM64_ROOTS = Path(os.environ.get("REEL_ARM64_ROOTS") or CACHE / "arm64")

# It has pointer authentication, BTI and SVE. QEMU's own signatures are many times faster than the
# architecture's.
NEWEST_ARM64 = "max,pauth-impdef=on"


@dataclass(frozen=True)
class Machine:
    kernel: str
    architecture: str
    cpu: str
    boot_options: str
    qemu_options: tuple[str, ...] = ()
    root: Optional[Path] = None  # Without one, programs bring this machine's libraries along.

    @property
    def qemu(self) -> str:
        return f"qemu-system-{self.architecture}"


def x86_64(kernel: str, boot_options: str = "") -> Machine:
    # The timer check fails on a busy host.
    return Machine(kernel, "x86_64", "max,la57=off", f"console=ttyS0 no_timer_check {boot_options}")


def arm64(kernel: str, cpu: str, root: str) -> Machine:
    # An instruction takes 4 ns, which is the fastest at which the PMU samples instructions rightly.
    # The clock leaps ahead while the guest waits for its disk, which must not count as a timeout.
    # Nor may the kernel lower the rate of samples because they are slow.
    options = ("console=ttyAMA0 nvme_core.io_timeout=2000000 "
               "sysctl.kernel.perf_cpu_time_max_percent=0")
    return Machine(kernel, "aarch64", cpu, options, ("-M", "virt", "-icount", "shift=2,sleep=off"),
                   ARM64_ROOTS / root)


MACHINES = {machine.kernel: machine for machine in (
    x86_64("5.10"),
    x86_64("6.1"),
    x86_64("6.12", "preempt=full"),
    x86_64("newest"),
    arm64("arm64-6.12", NEWEST_ARM64, "trixie"),
    arm64("arm64-6.12-16k", NEWEST_ARM64, "trixie"),
    arm64("arm64-6.12-64k", NEWEST_ARM64, "trixie"),
    arm64("arm64-6.1", "cortex-a72", "bookworm"),
    arm64("arm64-5.10", "neoverse-n1", "bookworm"),
)}
# Debian has no 5.15. Like that, this guest runs the legacy BPF programs and has real cookies. The
# kernel passes an option that it does not know on in the environment.
MACHINES["6.1-legacy"] = x86_64("6.1", "REEL_LEGACY_BPF=1")


def kernel_image(kernel: str) -> Path:
    return Path(os.environ.get("REEL_KERNELS") or CACHE / "kernels") / kernel / "vmlinuz"
