# shellcheck shell=bash
# For the scripts that unpack Debian's packages without installing them. They pass `apt_options` to
# apt.

apt_options=(-o APT::Sandbox::User=root)

find_mirror() {
	# shellcheck disable=SC2016 # The field is apt's to expand.
	apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

# use_release RELEASE [ARCHITECTURE] has apt read another release of Debian, from this machine's
# mirror, with its lists in the current folder. The machine's own lists stay as they are.
use_release() {
	local mirror
	# Only a package list says which source is Debian's, and a fresh machine has none.
	[ -n "$(find_mirror)" ] || apt-get update -qq >&2
	mirror=$(find_mirror)
	[ -n "$mirror" ] || return
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >sources.list
	mkdir -p lists/partial
	apt_options+=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
		-o "Dir::State::Lists=$PWD/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD")
	[ -z "${2:-}" ] || apt_options+=(-o "APT::Architecture=$2" -o "APT::Architectures=$2")
	apt-get "${apt_options[@]}" -qq update >&2
}

# unpack_root FOLDER PACKAGE...
unpack_root() {
	local root=$1 package folder link
	shift
	# Newer packages have everything in /usr, and count on these links.
	for folder in bin sbin lib lib64; do
		mkdir -p "$root/usr/$folder"
		ln -s "usr/$folder" "$root/$folder"
	done
	for package in "$@"; do
		dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --keep-directory-symlink \
			--exclude ./usr/share/doc --exclude ./usr/share/locale --exclude ./usr/share/man
	done
	# An absolute link would lead to this machine's own files.
	find "$root" -type l -lname '/*' | while read -r link; do
		ln -sfn "$(realpath -sm --relative-to "${link%/*}" "$root$(readlink "$link")")" "$link"
	done
}
