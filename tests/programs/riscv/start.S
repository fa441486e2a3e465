/* Start-up code. On bare metal, hart 0 runs main and the others run hart_main if there is one. */
#define STACK_SHIFT 16
#define MOST_HARTS 4

    .section .text.start, "ax"
    .globl _start
_start:
#ifdef BARE
#ifdef NO_CSRS
    li a0, 0
#else
    csrr a0, mhartid
#endif
    addi t0, a0, 1
    slli t0, t0, STACK_SHIFT
    la sp, stacks
    add sp, sp, t0
    beqz a0, 2f
    call hart_main
1:  wfi
    j 1b
#endif
2:  call main
    call rt_exit

    .text
    .weak hart_main
    .type hart_main, @function
hart_main:
    ret
    .size hart_main, . - hart_main

    .globl rt_exit
    .type rt_exit, @function
rt_exit:
#ifdef BARE
    li t1, 0x5555 /* the test device of QEMU's virt machine */
    beqz a0, 1f
    slli a0, a0, 16
    li t1, 0x3333
    or t1, t1, a0
1:  li t2, 0x100000
    sw t1, 0(t2)
2:  wfi
    j 2b
#else
    li a7, 93
    ecall
#endif
    .size rt_exit, . - rt_exit

#ifdef BARE
    .bss
    .balign 16
    .type stacks, @object
stacks:
    .space MOST_HARTS << STACK_SHIFT
    .size stacks, . - stacks
#endif
