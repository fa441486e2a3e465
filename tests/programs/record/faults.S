/* Traps in the middle of straight code, of each kind that QEMU finds only as it runs. */
    .option norvc
    .text
    .globl main
main:
    la t0, skip
    csrw mtvec, t0
    li t0, 0x2000 /* floating point on */
    csrs mstatus, t0
    la a1, cell
    li a2, 0x8 /* nothing is there */
    addi a3, a1, 1
    li a4, 3

1:  lw a5, 0(a1)
    lw a5, 0(a2)
    sw a5, 4(a1)
    sw a5, 0(a2)
    addi a5, a5, 1
    lw a5, 0(a2)
    amoadd.w a5, a4, (a3)
    addi a5, a5, 1
    amoadd.w a5, a4, (a1)
    sc.w a5, a4, (a1)
    lr.w a5, (a1)
    sc.w a5, a4, (a1)
    flw fa0, 0(a2)
    fsw fa0, 8(a1)
    csrwi frm, 5
    addi a5, a5, 1
    fadd.s fa0, fa0, fa0
    fadd.s fa0, fa0, fa0
    addi a5, a5, 1
    csrwi frm, 0
    fadd.s fa0, fa0, fa0
    li t1, 0x10000000
    lbu a5, 5(t1)
    lb a1, 0(a1)
    la a1, cell
    .word 0xffffffff
    ecall
    addi a4, a4, -1
    bnez a4, 1b
    li a0, 0
    ret

    .balign 4
skip:
    csrr t0, mepc
    addi t0, t0, 4
    csrw mepc, t0
    mret

    .data
    .balign 16
    .globl cell
cell:
    .space 16
