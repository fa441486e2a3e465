# shellcheck shell=bash
# symtrail on itself: the three deepest inline chains of its own lookup.

read -r start size < <(nm -S build/symtrail | awk '$4 == "st_lookup_block" { print $1, $2 }')
mapfile -t deepest < <(
    for ((at = 0; at < 16#$size; at += 64)); do printf '%x\n' $((16#$start + at)); done |
        build/symtrail symbolize -e build/symtrail |
        awk -F: '/^0x/ { address = $1 } { depth[address]++ } END { for (a in depth) print depth[a], a }' |
        sort -rn | awk 'NR <= 3 { print $2 }'
)

show build/symtrail symbolize -e build/symtrail "${deepest[@]}"
show build/symtrail symbolize -e build/symtrail --format json "0x$start"
show build/symtrail addr2line -e build/symtrail -fips main+0x10
