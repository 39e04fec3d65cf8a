#!/bin/sh
# Writes the manual pages. Options and commands come from the programs' --help, which prints their
# option tables, and the library's calls come from its header, so no page can fall behind.
# usage: make-pages.sh PROGRAM-FOLDER HEADER OUTPUT-FOLDER
set -eu

here=$(dirname "$0") programs=$1 header=$2 output=$3
version=$("$programs/tracerelay" --version)
date=$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)

# usage: title NAME SECTION SUMMARY [OTHER-NAMES]
title() {
	printf '.TH %s %s %s "%s"\n.nr HY 0\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n' \
		"$(echo "$1" | tr '[:lower:]' '[:upper:]')" "$2" "$date" "$version" "$1${4-}" "$3"
}

# usage: from_help KEYS PROGRAM [COMMAND]
from_help() {
	text=$("$programs/$2" ${3:+"$3"} --help)
	printf '%s\n' "$text" | awk -v keys="$1" -f "$here/roff.awk" -f "$here/help.awk"
}

mkdir -p "$output/man1" "$output/man3" "$output/man5" "$output/man8"
{
	title tracerelayd 8 "store traces, and serve them to viewers"
	from_help 0 tracerelayd
	cat "$here/tracerelayd.roff"
} >"$output/man8/tracerelayd.8"
{
	title tracerelay 1 "send traces to a relay, read them, and manage the relay"
	from_help 0 tracerelay
	cat "$here/tracerelay.roff"
} >"$output/man1/tracerelay.1"

"$programs/tracerelay" --help | sed -n '/^Commands:/,/^$/s/^  //p' | while read -r name summary; do
	{
		title "tracerelay-$name" 1 "$summary"
		from_help 0 tracerelay "$name"
		printf '.SH SEE ALSO\n.BR tracerelay (1),\n.BR tracerelay.conf (5)\n'
	} >"$output/man1/tracerelay-$name.1"
done

{
	title tracerelay.conf 5 "settings of tracerelayd and tracerelay"
	cat "$here/tracerelay.conf.roff"
	echo '.SH KEYS OF [relayd]'
	from_help 1 tracerelayd
	echo '.SH KEYS OF [agent]'
	from_help 1 tracerelay agent
	printf '.SH SEE ALSO\n.BR tracerelay (1),\n.BR tracerelayd (8)\n'
} >"$output/man5/tracerelay.conf.5"

calls=$(sed -n 's/^TRACERELAY_API [^(]*\(tracerelay_[a-z_]*\)(.*/\1/p' "$header")
{
	# shellcheck disable=SC2086 # One word for each call.
	title libtracerelay 3 "stream the packets of any CTF tracer" "$(printf ', %s' $calls)"
	printf '.SH SYNOPSIS\n.B #include <tracerelay.h>\n'
	expand "$header" | awk -f "$here/roff.awk" -f "$here/header.awk"
	printf '.SH SEE ALSO\n.BR tracerelay\\-agent (1)\n'
} >"$output/man3/libtracerelay.3"
for call in $calls; do
	echo '.so man3/libtracerelay.3' >"$output/man3/$call.3"
done
