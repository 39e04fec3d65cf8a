# shellcheck shell=bash
# What ./dev and the demo share.

say() {
	printf '==> %s\n' "$*"
}

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo "$@"
	else
		die "this needs root: install sudo, or run it as root"
	fi
}

require_namespaces() {
	as_root unshare --mount --net --pid --fork --mount-proc true ||
		die "cannot create namespaces as root; inside a container, start it with --privileged"
}
