/* The assembly of system_kernel.c: a trampoline, a switch of stacks, and the programs' images. */
    .text
    .balign 4096
    .globl from_user, to_user, switch_stacks, images

    .type from_user, @function
from_user:
    csrrw sp, sscratch, sp
    addi sp, sp, -32
    sd ra, 0(sp)
    csrr t0, sscratch
    sd t0, 8(sp)
    csrr t0, sepc
    addi t0, t0, 4
    sd t0, 16(sp)
    mv a1, sp
    ld t0, handler
    jr t0

    .type to_user, @function
to_user:
    addi t0, a0, 32
    csrw sscratch, t0
    ld t0, 16(a0)
    csrw sepc, t0
    ld ra, 0(a0)
    ld sp, 8(a0)
    sret

    .balign 8
handler:
    .dword on_system_call

    .balign 4096
    .type switch_stacks, @function
switch_stacks:
    sd ra, 0(a0)
    sd sp, 8(a0)
    ld ra, 0(a1)
    ld sp, 8(a1)
    ret

    .data
    .balign 4096
images:
    .incbin "ls.bin"
    .balign 4096
    .incbin "wc.bin"
    .balign 4096
    .incbin "cat.bin"
    .balign 4096
