#!/usr/bin/env bash
# fetch-arm64-root.sh NAME unpacks Debian's arm64 packages, without installing them, into a folder
# outside the checkout, and prints its path. NAME is one of these:
#   sysroot  Debian 12's libraries, which packaging/aarch64.cmake builds against
#   bullseye only Debian 11's C library and busybox, to try the tarball on
#   bookworm what a guest needs to run Reel, from Debian 12
#   trixie   the same from Debian 13, whose libraries have signed returns and BTI
#   tools    Debian 13 with pytest and the programs that the end-to-end tests run
set -euo pipefail
# shellcheck source=tests/guest/debian-release.sh
. "$(dirname "$0")/debian-release.sh"

script=$(realpath "$0")
cache=${REEL_ARM64_ROOTS:-${XDG_CACHE_HOME:-$HOME/.cache}/reel/arm64}
runtime=(busybox-static libstdc++6 libbpf1 libxxhash0 liblzma5 libzstd1)

case ${1:-} in
sysroot)
	release=bookworm
	packages=(libc6-dev libstdc++6 libbpf-dev libelf-dev libzstd-dev zlib1g-dev libxxhash-dev
		libiberty-dev libcapstone-dev libdwarf-dev libdebuginfod-dev liblzma-dev check)
	;;
bullseye)
	release=$1
	packages=(busybox-static libc6-dev)
	;;
bookworm | trixie)
	release=$1
	packages=("${runtime[@]}")
	;;
tools)
	release=trixie
	packages=("${runtime[@]}" bash coreutils dash diffutils findutils grep mawk mount procps sed
		util-linux python3-pytest python3-zstandard g++ gdb musl-tools strace sqlite3
		redis-server libjemalloc-dev libtcmalloc-minimal4t64 libmimalloc-dev)
	;;
*)
	sed -n '2,/^set /s/^# \?//p' "$0" >&2
	exit 2
	;;
esac
root=$cache/$1

# Does what the packages' own scripts would, and drops what no test needs, as all goes into memory.
finish_tools() {
	ln -s gcc root/usr/bin/cc
	ln -s g++ root/usr/bin/c++
	ln -s mawk root/usr/bin/awk
	rm root/usr/libexec/gcc/*/*/lto1 root/usr/bin/*lto-dump* root/usr/lib/*/lib*san.so* \
		root/usr/lib/gcc/*/*/lib*san.a
	# Python keeps the bytecode of what it imports.
	PYTHONDONTWRITEBYTECODE='' qemu-aarch64 -cpu cortex-a72 -L root root/usr/bin/python3 \
		-m pytest --help >/dev/null
}

mkdir -p "$cache"
exec 9>"$root.lock"
flock 9
echo "$root"
[ "$(cat "$root/.packages" 2>/dev/null)" != "${packages[*]}" ] || exit 0

echo "fetch-arm64-root: fetching $1" >&2
work=$(mktemp -d "$cache/partial.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir -p archives/partial
if ! use_release "$release" arm64 || ! apt-get "${apt_options[@]}" -qq install --download-only \
	--no-install-recommends "${packages[@]}" >&2; then
	echo "fetch-arm64-root: cannot download $release's packages from this machine's Debian mirror" >&2
	exit 1
fi
unpack_root root archives/*.deb
if [ "$1" != sysroot ] && [ "$1" != bullseye ]; then
	# Reel is linked to Debian 12's versions of these, which Debian 13 does not have.
	libraries=usr/lib/aarch64-linux-gnu
	cp "$("$script" sysroot)/$libraries"/lib{capstone.so.4,dwarf.so.1,subunit.so.0} root/$libraries
	rm -r root/$libraries/gconv
fi
[ "$1" != tools ] || finish_tools
echo "${packages[*]}" >root/.packages
[ ! -d "$root" ] || mv "$root" old
mv root "$root"
