# shellcheck shell=bash
# Completion for bash. `symtrail complete` answers from the commands' option tables.

_symtrail() {
    local words=("${COMP_WORDS[@]:1:COMP_CWORD}") word=${COMP_WORDS[COMP_CWORD]} lines
    if [[ $word == = ]]; then
        words+=("")
        word=
    fi

    COMPREPLY=()
    mapfile -t lines < <("${COMP_WORDS[0]/#\~/$HOME}" complete "${words[@]}" 2>/dev/null)
    case ${lines[0]-} in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    pids) mapfile -t COMPREPLY < <(cd /proc && compgen -d -X '*[!0-9]*' -- "$word") ;;
    words)
        lines=("${lines[@]:1}")
        mapfile -t COMPREPLY < <(compgen -W "${lines[*]%%$'\t'*}" -- "$word")
        ;;
    esac
}

complete -F _symtrail symtrail
