#!/usr/bin/env bash
# man-pages.sh NAME SUMMARY VERSION FOLDER [EMULATOR...] PROGRAM
# Makes a page for the program, and one for each of its commands, from what --help prints.
set -euo pipefail
name=$1 purpose=$2 version=$3 folder=$4
shift 4
program=$*
sections=$(dirname "$0")/$name.h2m

# page NAME SUMMARY COMMAND
page() {
	help2man --no-info --version-string "$version" --source "Reel $version" \
		--include <(printf '[name]\n%s \\- %s\n' "$1" "$2" && cat "$sections") "$3" |
		gzip -9n >"$folder/$1.1.gz"
}

rm -rf "$folder"
mkdir -p "$folder"
"$@" --help | sed -n '/^Commands:/,/^$/s/^  //p' | while read -r command summary; do
	[ "$command" = record ] || page "$name-$command" "$summary" "$program $command"
done
page "$name" "$purpose" "$program"
