/*
 * Each planted bug first shows at the label that has its name. The instruction before most labels
 * is of the same kind, with operands that hide the bug.
 */
    .text
    .globl main
    .type main, @function
main:
    mv s0, ra
    jal probes
    li a0, 0
    mv ra, s0
    ret
    .size main, . - main

    .type probes, @function
probes:
    li a1, 5
    li a2, -3
    li a3, 0x80000000
    li a4, -1
    li a5, 33
    la a6, data

    sub a0, a1, a1
bug_sub: sub a0, a1, a2
    sltiu a0, a1, -2
bug_sltiu: sltiu a0, a2, -2
    sll a0, a1, a1
bug_sll: sll a0, a1, a5
    srai a0, a5, 1
bug_sra: srai a0, a2, 1
    lb a0, 0(a6)
bug_lb: lb a0, 1(a6)
    lhu a0, 2(a6)
bug_lhu: lhu a0, 0(a6)
    sw a1, 4(a6)
bug_sh: sh a2, 4(a6)
    sb a1, 1(a6)
bug_store_offset: sb a1, -1(a6)
    bge a1, a2, bug_bge
    nop
bug_bge: bge a1, a1, 1f
    nop
1:  bltu a1, a5, bug_bltu
    nop
bug_bltu: bltu a1, a2, 1f
    nop
1:  la t1, bug_jalr_bit
    jr t1
bug_jalr_bit: jalr zero, 9(t1)
    nop
    la t1, 1f
bug_jalr_link: jalr t1, 0(t1)
    nop
1:  mulh a0, a1, a5
bug_mulh: mulh a0, a1, a2
    div a0, a2, a1
bug_div_zero: div a0, a1, zero
    rem a0, a1, a4
bug_rem_overflow: rem a0, a3, a4
    add zero, zero, zero
bug_zero: add zero, a1, a1
    addi a0, zero, 1
    ret
    .size probes, . - probes

    .data
    .word 0
data:
    .byte 0x12, 0x85, 0x34, 0x56
    .word 0
