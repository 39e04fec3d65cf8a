# Turns a program's --help into sections of a manual page. With `keys` set, it prints only the
# options, as the keys of a configuration file.

function print_option(letter, name, argument) {
	if (keys) {
		skipping = name ~ /^(config|check-config|help|version)$/
		if (!skipping)
			printf ".TP\n\\fB%s\\fR = \\fI%s\\fR\n", escape(name),
				argument == "" ? "yes|no" : escape(argument)
		return
	}
	printf ".TP\n%s\\fB\\-\\-%s\\fR%s\n", letter == "" ? "" : "\\fB\\-" letter "\\fR, ",
		escape(name), argument == "" ? "" : " \\fI" escape(argument) "\\fR"
}

NR == 1 {
	part = "description"
	sub(/^Usage: /, "")
	match($0, /^[a-z-]+( [a-z]+)?/)
	if (!keys)
		printf ".SH SYNOPSIS\n\\fB%s\\fR%s\n.SH DESCRIPTION\n", escape(substr($0, 1, RLENGTH)),
			escape(substr($0, RLENGTH + 1))
	getline
	next
}

/^(Options|Commands):$/ {
	end_prose()
	part = toupper(substr($0, 1, length($0) - 1))
	if (!keys) print ".SH " part
	next
}

part == "COMMANDS" && /^  / {
	printf ".TP\n.BR tracerelay\\-%s (1)\n%s\n", $1, escape(trim(substr($0, length($1) + 3)))
	next
}

part == "OPTIONS" && /^  (-., |    )--/ {
	match($0, /--[^ ]+ [^ ]*/)
	split(substr($0, RSTART + 2, RLENGTH - 2), words, " ")
	text = trim(substr($0, RSTART + RLENGTH))
	print_option(trim(substr($0, 4, 1)), words[1], words[2])
	if (text != "" && !skipping) print escape(text)
	next
}

part == "OPTIONS" && /^  / {
	if (!skipping) print escape(trim($0))
	next
}

!keys { prose($0) }

END { end_prose() }
