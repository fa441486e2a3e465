# Turns one command's help into roff. Set the variables name, summary and version.

function escape(text,    out, i, character) {
    for (i = 1; i <= length(text); i++) {
        character = substr(text, i, 1)
        out = out (character == "\\" ? "\\e" : character == "-" ? "\\-" : character)
    }
    return "\\&" out
}

function trim(text) {
    sub(/^ +/, "", text)
    return text
}

function begin(title, is_verbatim) {
    if (title != section) {
        print (was_verbatim ? ".fi\n" : "") ".SH " title (is_verbatim ? "\n.nf" : "")
    }
    section = title
    was_verbatim = is_verbatim
}

BEGIN {
    print ".TH " toupper(name) " 1 \"\" \"" version "\""
    print ".SH NAME\n" escape(name " - " summary)
}

/^$/ { after_blank = 1; next }
/^usage: / { is_group = /^usage: symtrail ([a-z]+ )?COMMAND /; begin("SYNOPSIS", 1); sub(/^usage: /, "") }
/^Each command has/ { next }
/^Examples?:$/ { begin("EXAMPLES", 1); next }

section == "EXAMPLES" || (section == "SYNOPSIS" && !after_blank) {
    print escape(trim($0))
    next
}

is_group {
    begin("COMMANDS", 0)
    print ".TP\n.BR " escape(name "-" $1) " (1)"
    $1 = ""
    print escape(trim($0))
    next
}

# A flag's text starts in column 23, unless the flag is too long to leave room for it.
/^ +-/ && match($0, /-/) <= 7 {
    begin("OPTIONS", 0)
    has_text = substr($0, 22, 2) ~ /^ [a-z"(]/ || substr($0, 21, 3) ~ /^  [^ ]/
    print ".TP\n\\fB" escape(trim(has_text ? substr($0, 1, 21) : $0)) "\\fR"
    if (has_text) {
        print escape(substr($0, 23))
    }
    after_blank = 0
    next
}

{
    if (section == "SYNOPSIS") {
        begin("DESCRIPTION", 0)
    } else if (after_blank) {
        print ".PP"
    }
    print escape(trim($0))
    after_blank = 0
}

END {
    begin("EXIT STATUS", 0)
    print "0 when done, 1 on failure, 2 for wrong usage, and 3 when compared runs differ."
    begin("SEE ALSO", 0)
    print "The manual, in share/doc/symtrail/docs."
}
