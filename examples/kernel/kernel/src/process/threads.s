# switch_thread(from, to) saves what a callee must preserve, and returns in another thread.
    .macro thread_register store, register, slot, base
    .if {WORD} == 8
    \store\()d \register, \slot * 8(\base)
    .else
    \store\()w \register, \slot * 4(\base)
    .endif
    .endm

    .macro thread_registers action, base
    thread_register \action, ra, 0, \base
    thread_register \action, sp, 1, \base
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11
    thread_register \action, s\n, (\n+2), \base
    .endr
    .endm

    .text
    .globl switch_thread
switch_thread:
    thread_registers s, a0
    thread_registers l, a1
    ret
