#!/bin/bash
# Builds the kernel and its programs into build/kernel, and boots them. Arguments go to QEMU.
# FEATURES="pie threads" chooses among the features in the Cargo.toml files.
set -euo pipefail
cd "$(dirname "$0")"
target=riscv64imac-unknown-none-elf
out=../../build/kernel

../../scripts/riscv-cargo $target build --quiet --features "${FEATURES:-}" --target-dir $out/target
cp $out/target/$target/debug/{kernel,numbers,words} $out
exec qemu-system-riscv64 -M virt -bios none -nographic -kernel $out/kernel \
    -device loader,file=$out/numbers,addr=0x84000000,force-raw=on \
    -device loader,file=$out/words,addr=0x84800000,force-raw=on "$@"
