#!/usr/bin/env bash
# Unpacks Debian's cloud kernels for the guest tests, without installing them. They are kept outside
# the checkout, in the folder that this prints; delete it to fetch newer ones.
set -euo pipefail
# shellcheck source=tests/guest/debian-release.sh
. "$(dirname "$0")/debian-release.sh"

cache=${REEL_KERNELS:-${XDG_CACHE_HOME:-$HOME/.cache}/reel/kernels}

# What the tests load: the RAM disk and overlayfs. Neither needs another module.
modules=(brd.ko overlay.ko)

# download META_PACKAGE: leaves the package behind it in the current folder.
download() {
	local package
	package=$(apt-cache "${apt_options[@]}" depends "$1" 2>/dev/null |
		awk '/Depends: linux-image-/ { print $2; exit }')
	[ -n "$package" ] && apt-get "${apt_options[@]}" -qq download "$package" >&2
}

is_complete() {
	local file
	for file in vmlinuz "${modules[@]}"; do
		[ -f "$cache/$1/$file" ] || return
	done
}

# fetch VERSION META_PACKAGE [RELEASE]
fetch() (
	! is_complete "$1" || exit 0
	echo "fetch-kernels: fetching Linux $1" >&2
	work=$(mktemp -d "$cache/partial.XXXXXX")
	trap 'rm -rf "$work"' EXIT
	cd "$work"
	if [ $# = 3 ] && ! use_release "$3"; then
		echo "fetch-kernels: cannot read the lists of $3 from this machine's Debian mirror" >&2
		exit 1
	fi
	# Package lists may be absent, or name a kernel that has since been replaced.
	if ! download "$2" && ! { apt-get "${apt_options[@]}" update -qq >&2 && download "$2"; }; then
		echo "fetch-kernels: cannot download $2: the package lists of ${3:-bookworm} have it" >&2
		exit 1
	fi
	dpkg -x ./*.deb root
	mkdir kernel
	cp root/boot/vmlinuz-* kernel/vmlinuz
	cp root/boot/config-* kernel/config
	for module in "${modules[@]}"; do
		# Newer modules are compressed, and a bare Debian has no xz.
		/usr/lib/apt/apt-helper cat-file "$(find root -name "$module*")" >"kernel/$module"
	done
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
fetch 6.1 linux-image-cloud-amd64
fetch 6.12 linux-image-6.12-cloud-amd64
fetch 5.10 linux-image-cloud-amd64 bullseye
