# What the two converters share.

# The text, such that roff prints each character as it is.
function escape(text,    out, at, c) {
	for (at = 1; at <= length(text); at++) {
		c = substr(text, at, 1)
		if (c == "\\") c = "\\e"
		else if (c == "-") c = "\\-"
		else if (c == "'") c = "\\(aq"
		else if (c == "`") c = "\\(ga"
		else if (c == "\"") c = "\\(dq"
		else if (c == "." && at == 1) c = "\\&."
		out = out c
	}
	return out
}

function trim(text) {
	sub(/^ +/, "", text)
	sub(/ +$/, "", text)
	return text
}

# Prints a line of prose, in which a blank line ends a paragraph and an indented one is an example.
function prose(line,    is_example) {
	is_example = line ~ /^  /
	if (in_example && !is_example) print ".EE"
	if (paragraph_ended && line != "") print ".PP"
	if (is_example && !in_example) print ".EX"
	in_example = is_example
	paragraph_ended = line == ""
	if (line != "") print escape(line)
}

function end_prose() {
	prose("")
	paragraph_ended = 0
}
