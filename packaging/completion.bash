# shellcheck shell=bash
# Completion for bash. It reads symtrail's own help, and so is never out of date.

_symtrail() {
    local word=${COMP_WORDS[COMP_CWORD]} command=("${COMP_WORDS[0]}") help choices=
    help=$("${command[@]}" --help 2>/dev/null)
    while [[ ${help%%$'\n'*} == *" COMMAND [FLAGS]"* ]]; do
        if ((${#command[@]} == COMP_CWORD)); then
            choices=$(sed -n '3,/^$/s/^  \([a-z0-9-]*\) .*/\1/p' <<<"$help")
            break
        fi
        command+=("${COMP_WORDS[${#command[@]}]}")
        help=$("${command[@]}" --help 2>/dev/null)
    done

    if [[ -z $choices && $word == -* ]]; then
        choices=$(grep -E '^ {1,6}-' <<<"$help" | grep -oE -- '--[a-z][a-z0-9_-]*')
    elif [[ ${COMP_WORDS[COMP_CWORD - 1]} == --format ]]; then
        choices=$(sed -n '/^ *--format/,/^ \{1,6\}-[^f]/p' <<<"$help" |
            grep -owE 'text|json|html|csv|svg|folded|pprof|perfetto|champsim|dinero')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}

complete -o default -F _symtrail symtrail
