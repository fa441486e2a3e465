# Every hart begins here in machine mode, and leaves for `start` in supervisor mode.
    .equ MAX_HARTS, 8
    .equ STACK_SHIFT, 16

    .section .text.start, "ax"
    .globl _start
_start:
    csrr a0, mhartid
    li t0, MAX_HARTS
    bgeu a0, t0, 1f

    addi t0, a0, 1
    slli t0, t0, STACK_SHIFT
    la sp, stacks
    add sp, sp, t0

    li t0, -1               # the supervisor gets all memory, traps, counters and its own timer
    csrw pmpaddr0, t0
    csrw medeleg, t0
    csrw mideleg, t0
    csrw mcounteren, t0
    slli t0, t0, 8 * {WORD} - 1
    .if {WORD} == 8
    csrs menvcfg, t0
    .else
    csrs menvcfgh, t0
    .endif
    csrwi pmpcfg0, 0xf

    li t0, 1 << 11          # mstatus.MPP
    csrs mstatus, t0
    la t0, {start}
    csrw mepc, t0
    li ra, 0
    mret

1:  wfi
    j 1b

    .bss
    .balign 16
stacks:
    .space MAX_HARTS << STACK_SHIFT
