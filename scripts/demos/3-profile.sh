# shellcheck shell=bash
# symtrail profiles itself while it names every byte of its own code, five times over.

size -A build/symtrail |
    awk '$1 == ".text" { for (i = 0; i < 5 * $2; i++) printf "%x\n", $3 + i % $2 }' \
        >build/addresses.txt
subject=(build/symtrail symbolize -e build/symtrail -o /dev/null)

if refusal=$(build/symtrail profile -o /dev/null -- true 2>&1); then
    show build/symtrail profile --unwind dwarf -- "${subject[@]}" <build/addresses.txt
    show build/symtrail profile --unwind dwarf -o build/flame.svg -- "${subject[@]}" \
        <build/addresses.txt
    echo "Open build/flame.svg in a browser."
else
    printf '\nThe profiler is left out: %s\n' "$refusal"
fi
