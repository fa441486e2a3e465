# shellcheck shell=bash
# An emulator with a planted bug runs a program, and its trace is checked against the model.

if command -v riscv64-unknown-elf-gcc >/dev/null; then
    riscv64-unknown-elf-gcc -march=rv32im -mabi=ilp32 -g -O1 -ffreestanding -nostdlib \
        -T examples/emulator/guest/link.ld examples/emulator/guest/average.c -o build/average.elf
    show build/examples/emulator --record build/bad.trace --bug sra build/average.elf
    show build/symtrail trace diff --last 6 build/bad.trace || (($? == 3))
else
    printf '\nInstall gcc-riscv64-unknown-elf to see trace diff find a bug in an emulator.\n'
fi
