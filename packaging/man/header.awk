# Turns tracerelay.h, with its tabs expanded, into the description in its manual page.

function print_comment(    at) {
	for (at = 1; at <= comment_lines; at++) prose(comment[at])
	end_prose()
	comment_lines = 0
}

function end_declaration() {
	print ".EE"
	if (comment_lines > 0) {
		print ".RS"
		print_comment()
		print ".RE"
	}
	in_declaration = 0
}

in_declaration && /^$/ { end_declaration(); next }

!in_declaration && /^\/\* [A-Za-z ]+ \*\/$/ {
	print ".SS " substr($0, 4, length($0) - 6)
	after_heading = 1
	next
}

!in_declaration && /^(\/\*| \*)/ {
	sub(/ ?\*\/$/, "")
	sub(/^(\/\*| \*) ?/, "")
	if ($0 != "" || comment_lines > 0) comment[++comment_lines] = $0
	next
}

/^#ifndef/ {
	print ".SH DESCRIPTION"
	print_comment()
}

!in_declaration && !/^(TRACERELAY_API|struct|enum) / { next }

{
	if (!in_declaration) print after_heading ? ".EX" : ".PP\n.EX"
	after_heading = 0
	in_declaration = 1
	if (sub(/^TRACERELAY_API /, "")) in_function = 1
	else if (/^[^ ]/) in_function = 0
	else if (in_function) $0 = substr($0, length("TRACERELAY_API ") + 1)
	print in_function ? "\\fB" escape($0) "\\fR" : escape($0)
}
