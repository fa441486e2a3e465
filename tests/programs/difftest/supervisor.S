/* Drops to supervisor mode with one interrupt delegated. Each handler loads its mode's CSRs. */
    .option norvc
    .globl main, spin, machine_vectors, supervisor_handler
main:
    li t0, -1
    csrw pmpaddr0, t0
    csrwi pmpcfg0, 0x1f
    la t0, machine_vectors + 1
    csrw mtvec, t0
    la t0, supervisor_handler
    csrw stvec, t0
    li t0, 1 << 5
    csrw mideleg, t0
    li t0, 1 << 11 | 1 << 7 | 1 << 1 /* MPP is S; MPIE and SIE */
    csrw mstatus, t0
    la t0, spin
    csrw mepc, t0
    mret
spin:
    j spin

    .balign 256
machine_vectors:
    .space 4 * 7
    csrr a0, mstatus
    csrr a1, mepc
    csrr a2, mcause
    mret
supervisor_handler:
    csrr a0, sstatus
    csrr a1, sepc
    csrr a2, scause
    sret
