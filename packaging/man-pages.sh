#!/bin/bash
# Usage: man-pages.sh FOLDER [EMULATOR...] SYMTRAIL
# Writes a man page for the program and for each of its commands, from their help.
set -euo pipefail
folder=$1
program=("${@:2}")
version=$("${program[@]}" --version)

# page SUMMARY [WORD...]
page() {
    local name help word summary
    name=$(IFS=- && words=(symtrail "${@:2}") && echo "${words[*]}")
    help=$("${program[@]}" "${@:2}" --help)
    awk -v name="$name" -v summary="$1" -v version="$version" -f "$(dirname "$0")/man-page.awk" \
        <<<"$help" | gzip -9n >"$folder/$name.1.gz"
    if [[ ${help%%$'\n'*} == "usage: symtrail ${2:+$2 }COMMAND "* ]]; then
        while read -r word summary; do
            page "$summary" "${@:2}" "$word"
        done < <(sed -n '3,/^$/{/^  /p}' <<<"$help")
    fi
}

rm -rf "$folder"
mkdir -p "$folder"
page "from machine addresses to the story of what a program did"
