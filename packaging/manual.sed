# Tidies go-md2man's roff so that commands can be pasted from the page: no
# stretched lines, no broken words, and ASCII hyphens and quotes.
/^\.TH /a\
.ad l\
.nh\
.ds AD l\
.nr HY 0
/^\./!s/\\\?-/\\-/g
/^\./!s/'/\\(aq/g
s/^\.EX$/.RS 4\n&/
s/^\.EE$/&\n.RE/
