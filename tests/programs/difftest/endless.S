/* A loop for RV32, RV32E and RV64, with stores, a trap, and a handler that shows its CSRs. */
    .option norvc
    .globl main
main:
    la a0, handler
    csrw mtvec, a0
    li a1, 1 << 7 /* the timer's interrupt */
    csrw mie, a1
    csrsi mstatus, 1 << 3
    li a1, -7
1:  addi a1, a1, 13
    slli a2, a1, 29
    sub a1, a2, a1
    sh a1, -8(sp)
    .option rvc
    c.swsp a1, 0(sp)
    c.nop
    .option norvc
#if __riscv_xlen == 64
    sd a1, -16(sp)
#endif
    lb a3, -7(sp)
    ecall
    j 1b

    .balign 4
handler:
    csrr a4, mcause
    csrr a5, mepc
    bltz a4, 1f
    addi a5, a5, 4
    csrw mepc, a5
1:  mret
