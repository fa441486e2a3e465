# switch_to_user(frame) runs user code until it traps, and then returns.
# While it runs, sscratch points at the frame, whose slot for x0 holds the kernel's stack pointer.
    .macro save register, slot, base
    .if {WORD} == 8
    sd \register, \slot * 8(\base)
    .else
    sw \register, \slot * 4(\base)
    .endif
    .endm

    .macro load register, slot, base
    .if {WORD} == 8
    ld \register, \slot * 8(\base)
    .else
    lw \register, \slot * 4(\base)
    .endif
    .endm

    .macro kernel_registers action
    \action ra, 12, sp
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11
    \action s\n, \n, sp
    .endr
    .endm

    .macro user_registers action
    .irp n, 1,2,3,4,5,6,7,8,9,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    \action x\n, \n, a0
    .endr
    .endm

    .text
    .globl switch_to_user
switch_to_user:
    addi sp, sp, -16 * {WORD}
    kernel_registers save
    save sp, 0, a0
    csrw sscratch, a0
    la t0, trap_from_user
    csrw stvec, t0
    load t0, 32, a0
    csrw sepc, t0
    user_registers load
    load a0, 10, a0
    sret

    .balign 4
trap_from_user:
    csrrw a0, sscratch, a0
    user_registers save
    csrr t0, sscratch
    save t0, 10, a0
    csrr t0, sepc
    save t0, 32, a0
    load sp, 0, a0
    kernel_registers load
    addi sp, sp, 16 * {WORD}
    ret
