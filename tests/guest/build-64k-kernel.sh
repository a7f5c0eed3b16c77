#!/usr/bin/env bash
# Debian has no arm64 kernel with pages of 64 KiB, as RHEL and others do. This builds a small one from
# Debian's source, in about 17 minutes of CPU time, and puts it beside those of fetch-kernels.sh.
set -euo pipefail
# shellcheck source=tests/guest/debian-release.sh
. "$(dirname "$0")/debian-release.sh"

cache=${REEL_KERNELS:-${XDG_CACHE_HOME:-$HOME/.cache}/reel/kernels}
kernel=$cache/arm64-6.12-64k
[ ! -d "$kernel" ] || exit 0

# With addresses of 42 bits, a signature takes bits that it leaves alone in the other guests.
options=(ARM64_64K_PAGES ARM64_VA_BITS_42 ARM64_PTR_AUTH ARM64_BTI ARM64_SVE
	SMP HOTPLUG_CPU HIGH_RES_TIMERS NO_HZ_IDLE
	SERIAL_AMBA_PL011 SERIAL_AMBA_PL011_CONSOLE PCI PCI_MSI PCI_HOST_GENERIC BLK_DEV_NVME
	BLK_DEV BLK_DEV_INITRD DEVTMPFS TMPFS BINFMT_ELF BINFMT_SCRIPT MODULES CGROUPS SECCOMP SYSVIPC NET UNIX INET
	PERF_EVENTS ARM_PMU ARM_PMUV3 HW_PERF_EVENTS FTRACE KPROBES KPROBE_EVENTS UPROBE_EVENTS
	BPF_SYSCALL BPF_JIT BPF_EVENTS KALLSYMS_ALL DEBUG_KERNEL DEBUG_INFO_DWARF4 DEBUG_INFO_BTF
	CROSS_MEMORY_ATTACH PID_NS PROC_CHILDREN)

mkdir -p "$cache"
work=$(mktemp -d "$cache/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
use_release trixie
apt-get "${apt_options[@]}" -qq download linux-source-6.12
dpkg -x ./*.deb package
tar -xf package/usr/src/linux-source-6.12.tar.xz --strip-components 1

printf 'CONFIG_%s=y\n' "${options[@]}" >wanted
printf 'CONFIG_%s=m\n' BLK_DEV_RAM OVERLAY_FS >>wanted
export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-
make -s allnoconfig KCONFIG_ALLCONFIG=wanted
if grep -vxFf .config wanted; then
	echo "build-64k-kernel: the kernel's configuration has dropped those options" >&2
	exit 1
fi
make -s -j "${REEL_JOBS:-$(nproc)}" Image modules

mkdir result
cp arch/arm64/boot/Image result/vmlinuz
cp .config result/config
cp drivers/block/brd.ko fs/overlayfs/overlay.ko result
mv result "$kernel"
