# Prepares Markdown for go-md2man. Tables become tagged paragraphs, since tbl
# cannot fit sentences side by side in 80 columns.

function cells(line, out,    n, i) {
	gsub(/\\\|/, "\001", line)
	sub(/^\| */, "", line)
	sub(/ *\| *$/, "", line)
	n = split(line, out, / *\| */)
	for (i = 1; i <= n; i++) gsub(/\001/, "|", out[i])
	return n
}

function sentence(text) {
	return text ~ /[.!?]$/ ? text : text "."
}

# Relative links lead nowhere from a terminal, so only their text stays.
function unlink(line,    text) {
	while (match(line, /\[[^][]*\]\([^):]*\)/)) {
		text = substr(line, RSTART + 1, RLENGTH)
		line = substr(line, 1, RSTART - 1) substr(text, 1, index(text, "]") - 1) substr(line, RSTART + RLENGTH)
	}
	return line
}

!titled && /^# / { titled = 1; next }
!begun && NF { begun = 1; if (!/^## /) print "## DESCRIPTION\n" }

/^ *```/ { fenced = !fenced }
fenced || /^(    |\t)/ { print; next }

{ $0 = unlink($0) }

/^\|/ {
	if (++row == 1) {
		cells($0, header)
		# Only its heading tells one table from the next.
		if (!under_heading && header[1] !~ /^(Option)?$/) print header[1] ":\n"
	}
	if (row <= 2) next
	n = cells($0, cell)
	text = cell[2]
	for (i = 3; i <= n; i++)
		if (cell[i] != "") text = (text == "" ? "" : sentence(text) " ") header[i] ": " sentence(cell[i])
	printf "%s\n: %s\n\n", cell[1], text
	next
}

NF || row { under_heading = /^#/ }
{ row = 0; print /^## / ? toupper($0) : $0 }
