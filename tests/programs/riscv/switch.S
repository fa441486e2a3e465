/* A trap's entry, and a switch of stacks. Both save 32 words; the first is where to go on. */
#if __riscv_xlen == 64
#define STORE sd
#define LOAD ld
#define WORD 8
#else
#define STORE sw
#define LOAD lw
#define WORD 4
#endif

.macro each operation, registers:vararg
    .irp number, \registers
    \operation x\number, \number * WORD(sp)
    .endr
.endm
#define KEPT 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27
#define OTHERS 1, 5, 6, 7, 10, 11, 12, 13, 14, 15, 16, 17, 28, 29, 30, 31

    .text
    .balign 4
    .globl trap_entry
trap_entry:
    addi sp, sp, -32 * WORD
    each STORE, KEPT, OTHERS
    csrr t0, mepc
    STORE t0, 0(sp)
    mv a0, sp
    call handle_trap
    mv sp, a0
restore:
    LOAD t0, 0(sp)
    csrw mepc, t0
    li t0, 0x1880
    csrs mstatus, t0
    each LOAD, KEPT, OTHERS
    addi sp, sp, 32 * WORD
    mret

    .globl switch_stacks
switch_stacks:
    addi sp, sp, -32 * WORD
    each STORE, KEPT
    STORE ra, 0(sp)
    STORE sp, 0(a0)
    mv sp, a1
    LOAD ra, 0(sp)
    each LOAD, KEPT
    addi sp, sp, 32 * WORD
    ret
