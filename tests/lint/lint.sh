# shellcheck shell=bash disable=SC2154 # ./dev sets the variables, and is checked with this.
# ./dev lint

# Tracked and new files that match the patterns.
sources() {
	git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
		[ ! -f "$file" ] || echo "$file"
	done
}

# tidy FOLDER FILE... checks the files with the compiler flags that are kept in the folder.
tidy() {
	printf '%s\n' "${@:2}" | xargs -r -n 4 -P "$jobs" clang-tidy -p "$1" --quiet 2>&1 |
		{ grep -Ev '^[0-9]+ warnings? generated' || true; }
}

# Clang's own warnings come through clang-tidy; gcc's come from the build. Files for arm64 are
# checked with the flags of the cross-build.
lint_c() {
	local file native=() bpf=() arm64=()
	for file in "$@"; do
		case $file in
		*.h) ;;
		*.bpf.c) bpf+=("$file") ;;
		*/arch/"$(uname -m)"/*) native+=("$file") ;;
		*/arch/aarch64/*) arm64+=("$file") ;;
		*/arch/*) ;;
		*) native+=("$file") ;;
		esac
	done
	clang-format --dry-run --Werror "$@"
	configure build -DREEL_WERROR=ON
	build build
	tidy build "${native[@]}"
	tidy build/bpf "${bpf[@]}"
	[ ${#arm64[@]} -gt 0 ] || return 0
	build_for_arm64 reel-record
	tidy build/arm64 "${arm64[@]}"
}

run_lint() {
	install_packages "${build_packages[@]}" "${lint_packages[@]}"
	if [ $# -gt 0 ]; then
		lint_c "$@"
		return
	fi
	/usr/bin/python3 tests/lint/layers.py .
	local files
	mapfile -t files < <(sources '*.c' '*.h' '*.cpp')
	lint_c "${files[@]}"
	sources dev .ci/run '*.sh' '*.bash' | xargs shellcheck
	# Only Debian's own Node.js looks for Debian's modules unasked.
	sources '*.js' | NODE_PATH=/usr/share/nodejs xargs eslint --format unix
	sources '*.py' | xargs -r /usr/bin/python3 -m flake8 --max-line-length 100
	/usr/bin/python3 -m mypy --strict --cache-dir build/mypy --follow-imports skip \
		--ignore-missing-imports tests/guest/*.py tests/lint/*.py tests/bench/*.py \
		tests/bench/workloads/*.py
	echo "dev: lint found nothing"
}
