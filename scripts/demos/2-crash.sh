# shellcheck shell=bash
# A program crashes and logs its raw stack, and symtrail makes that readable.

cc -g -O2 tests/programs/orders.c -o build/orders
printf '\n$ build/orders 2>build/orders.log\n'
build/orders 2>build/orders.log || true
show cat build/orders.log
show build/symtrail crash build/orders.log
