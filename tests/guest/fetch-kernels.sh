#!/usr/bin/env bash
# fetch-kernels.sh [KERNEL...] unpacks Debian's kernels for the guest tests, without installing them:
# by default those of `./dev test`, and with REEL_THOROUGH all. They are kept outside the checkout,
# in the folder that this prints; delete it to fetch newer ones.
set -euo pipefail
# shellcheck source=tests/guest/debian-release.sh
. "$(dirname "$0")/debian-release.sh"

cache=${REEL_KERNELS:-${XDG_CACHE_HOME:-$HOME/.cache}/reel/kernels}
wanted=" $* "

# What the tests load: the RAM disk and overlayfs. Neither needs another module.
modules=(brd.ko overlay.ko)

# download META_PACKAGE: leaves the package behind it in the current folder.
download() {
	local package parts
	package=$(apt-cache "${apt_options[@]}" depends "$1" 2>/dev/null |
		awk '/Depends: linux-image-/ { print $2; exit }')
	[ -n "$package" ] || return
	# From Linux 7 on, the package is little more than its dependencies on these parts.
	mapfile -t parts < <(apt-cache "${apt_options[@]}" depends "$package" |
		awk '/Depends: linux-(base|binary|modules)-[0-9]/ { print $2 }')
	apt-get "${apt_options[@]}" -qq download "$package" "${parts[@]}" >&2
}

# copy_module NAME FILE. Newer modules are compressed, and a bare Debian has no xz.
copy_module() {
	/usr/lib/apt/apt-helper cat-file "$(find root -name "$1*")" >"$2"
}

# copy_driver NAME: unless the kernel has it built in, the guest loads it, after those that it needs.
copy_driver() {
	local file=kernel/drivers/$1.ko needed
	[ -n "$(find root -name "$1.ko*")" ] && [ ! -f "$file" ] || return 0
	mkdir -p kernel/drivers
	copy_module "$1.ko" "$file"
	for needed in $(tr '\0' '\n' <"$file" | sed -n 's/^depends=//p' | tr , ' '); do
		copy_driver "$needed"
	done
	echo "$1.ko" >>kernel/drivers/order
}

is_complete() {
	local file
	for file in vmlinuz "${modules[@]}"; do
		[ -f "$cache/$1/$file" ] || return
	done
}

# fetch KERNEL META_PACKAGE RELEASE ARCHITECTURE
fetch() (
	[[ $wanted == "  " || $wanted == *" $1 "* ]] || exit 0
	! is_complete "$1" || exit 0
	echo "fetch-kernels: fetching Linux $1" >&2
	work=$(mktemp -d "$cache/partial.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	if ! use_release "$3" "$4"; then
		echo "fetch-kernels: cannot read the lists of $3 from this machine's Debian mirror" >&2
		exit 1
	fi
	if ! download "$2"; then
		echo "fetch-kernels: cannot download $2 of $3" >&2
		exit 1
	fi
	for package in ./*.deb; do dpkg -x "$package" root; done
	mkdir kernel
	find root -type f -name 'vmlinuz*' -size +1M -exec cp {} kernel/vmlinuz \;
	find root -type f \( -name config -o -name 'config-*' \) -exec cp {} kernel/config \;
	for module in "${modules[@]}"; do copy_module "$module" "kernel/$module"; done
	copy_driver nvme
	# A test may be booting this very kernel, so it only gets the files that it lacks.
	if cmp -s kernel/vmlinuz "$cache/$1/vmlinuz"; then
		for module in "${modules[@]}"; do
			[ -f "$cache/$1/$module" ] || mv "kernel/$module" "$cache/$1"
		done
	else
		rm -rf "${cache:?}/$1"
		mv kernel "$cache/$1"
	fi
)

mkdir -p "$cache"
exec 9>"$cache/lock"
flock 9
echo "$cache"
fetch 6.1 linux-image-cloud-amd64 bookworm amd64
fetch 6.12 linux-image-cloud-amd64 trixie amd64
fetch 5.10 linux-image-cloud-amd64 bullseye amd64
fetch arm64-6.12 linux-image-cloud-arm64 trixie arm64
fetch arm64-6.1 linux-image-cloud-arm64 bookworm arm64
[ -n "$*${REEL_THOROUGH:-}" ] || exit 0
fetch newest linux-image-cloud-amd64 trixie-backports amd64
fetch arm64-6.12-16k linux-image-arm64-16k trixie arm64
fetch arm64-5.10 linux-image-cloud-arm64 bullseye arm64
