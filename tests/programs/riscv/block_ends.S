/* Each way in which one of QEMU's blocks ends before a jump. It needs a whole machine. */
    .option norelax
    .globl main
    .type main, @function
main:
    la t0, handler
    csrw mtvec, t0

    li a0, 3            /* a loop that starts inside a block */
1:  addi a0, a0, -1
    bnez a0, 1b

    li a0, 3            /* and one that starts where a block ends */
    csrw mscratch, a0
2:  addi a0, a0, -1
    bnez a0, 2b

    li a1, 1
    .globl faulting_load
faulting_load:
    .4byte 0x00002503   /* lw a0, 0(zero) */
    li a1, 2
    fence.i
    ecall

    .rept 2500          /* too long for a block, and across pages */
    addi a1, a1, 100
    addi a2, a2, 1
    .endr
    li a0, 0
    ret
    .size main, . - main

    .balign 4
    .type handler, @function
handler:
    csrr t0, mepc
    addi t0, t0, 4
    csrw mepc, t0
    mret
    .size handler, . - handler
