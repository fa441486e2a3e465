# Touches each kind of state that a commit log has. state.log is what Spike logs of it, up to `done`:
#   spike --isa=rv64gcv_zfh -l --log-commits state.elf
    .option norelax
    .globl _start
_start:
    la s0, data
    sd s0, 0(s0)
    li a0, 0
    lbu a1, 3(s0)
    la t0, handler
    csrw mtvec, t0
    li t0, 0x2200
    csrs mstatus, t0

    li a0, 3
    fcvt.s.w f1, a0
    fcvt.d.w f2, a1
    fsqrt.s f3, f1
    fcvt.h.s f4, f3
    fsh f4, 8(s0)
    flh f5, 8(s0)
    li a2, 0x41
    csrw fcsr, a2

    vsetivli zero, 4, e32, m1, ta, ma
    vid.v v1
    vsll.vi v2, v1, 2
    vse32.v v2, (s0)
    vle8.v v3, (s0)
    vluxei32.v v4, (s0), v2
    vwadd.vv v6, v1, v4

    amoadd.w a3, a0, (s0)
    lr.d a3, (s0)
    sc.d a4, a0, (s0)
    sc.d a4, a0, (s0)

    .option norvc
    lw a2, 16(zero)
    csrw cycle, a0
    li t0, -1
    csrw pmpaddr0, t0
    csrwi pmpcfg0, 0x1f
    li t0, 0x1800
    csrc mstatus, t0
    la t0, user
    csrw mepc, t0
    mret
user:
    sh a0, 16(s0)
    ecall
    li t0, 0x100000
    li t1, 0x5555
done:
    sw t1, 0(t0)
    j done

    .balign 4
handler:
    csrr t0, mepc
    addi t0, t0, 4
    csrw mepc, t0
    mret

    .data
    .balign 64
data:
    .zero 64
