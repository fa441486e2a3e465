/* System V ABI, AMD64 supplement. */
#include <elf.h>

#include "arch/arch.h"
#include "arch/effects.h"

enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R14 = 14,
    RIP = 16,
    R12_TO_R15 = 0xf << 12,
};

#define CALL_RELATIVE 0xe8
#define CALL_RELATIVE_SIZE 5
#define GROUP_5 0xff
#define GROUP_5_CALL 2
#define CALL_BY_RIP 0x15 /* a ModR/M byte */

/* The size of an instruction of one opcode byte and this ModR/M byte, which `sib` follows. */
static unsigned instruction_size(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6;
    if (mode == 3) {
        return 2;
    }
    bool has_sib = (modrm & 7) == 4;
    bool has_no_base = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
    return 2 + has_sib + (mode == 2 || has_no_base ? 4 : mode);
}

/* Code cannot be decoded backwards, so this asks only whether a call would end there. */
static struct st_call call_before(const uint8_t code[ST_CALL_BYTES])
{
    const uint8_t *end = code + ST_CALL_BYTES;
    if (end[-CALL_RELATIVE_SIZE] == CALL_RELATIVE) {
        return (struct st_call){true, true, .distance = (int32_t)st_load32(end - 4, false)};
    }
    for (unsigned size = 2; size < ST_CALL_BYTES; size++) {
        const uint8_t *at = end - size;
        if (at[0] == GROUP_5 && (at[1] >> 3 & 7) == GROUP_5_CALL &&
            instruction_size(at[1], size > 2 ? at[2] : 0) == size) {
            return (struct st_call){.is_call = true, .is_through_slot = at[1] == CALL_BY_RIP};
        }
    }
    return (struct st_call){0};
}

/* lea disp(%rsp) or lea disp(%rbp), into any register */
static bool takes_stack_address(uint64_t code, unsigned *base, int64_t *offset)
{
    unsigned mode = code >> 22 & 3;
    bool is_sp = (code & 0xff07fffb) == 0x24048d48;
    bool is_fp = (code & 0x07fffb) == 0x058d48;
    *base = is_sp ? RSP : RBP;
    *offset = st_sign_extend(code >> (is_sp ? 32 : 24), mode == 1 ? 8 : 32);
    return (is_sp || is_fp) && (mode == 1 || mode == 2);
}

static const char *const register_names[] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi",
                                             "rbp", "rsp", "r8",  "r9",  "r10", "r11",
                                             "r12", "r13", "r14", "r15", "rip"};

/* struct user_regs_struct, as far as its last general register */
static const struct st_register_layout status_layout = {8,
                                                        20,
                                                        {15,
                                                         14,
                                                         13,
                                                         12,
                                                         RBP,
                                                         RBX,
                                                         11,
                                                         10,
                                                         9,
                                                         8,
                                                         RAX,
                                                         RCX,
                                                         RDX,
                                                         RSI,
                                                         RDI,
                                                         ST_SLOT_OTHER,
                                                         ST_SLOT_PC,
                                                         ST_SLOT_OTHER,
                                                         ST_SLOT_OTHER,
                                                         RSP}};

/* enum perf_event_x86_regs, less the flags and the segments */
static const struct st_register_layout perf_layout = {
    8, 17, {RAX, RBX, RCX, RDX, RSI, RDI, RBP, RSP, ST_SLOT_PC, 8, 9, 10, 11, 12, 13, 14, 15}};

/* struct sigcontext */
static const struct st_register_layout context_layout = {
    8, 17, {8, 9, 10, 11, 12, 13, 14, 15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP, ST_SLOT_PC}};

const struct st_arch st_arch_x86_64 = {
    .name = "x86-64",
    .machine = EM_X86_64,
    .word_size = 8,
    .breakpoint_byte = 0xcc,
    .takes_stack_address = takes_stack_address,
    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "rip",
    .sp_name = "rsp",
    .fp_name = "rbp",
    .status_layout = &status_layout,
    .core_layout = &st_core_layout_64,
    .restorer_alignment = 16, /* of glibc's __restore_rt */
    .perf_layout = &perf_layout,
    .perf_mask = 0xff01ff,
    .is_compat_mode = {.slot = 17, .mask = 0xffff, .value = 0x23}, /* cs is __USER32_CS */
    .has_plain_callchain = true,
    .sp = RSP,
    .fp = RBP,
    .pc = RIP,
    .link = RIP,
    .result = RAX,
    .goroutine = R14,
    .call_pushes = true,
    .preserved = 1 << RBX | 1 << RBP | R12_TO_R15,
    .record_ends_frame = true,
    .trampoline = {0x48, 0xc7, 0xc0, 0x0f, 0x00, 0x00, 0x00, 0x0f,
                   0x05}, /* mov $15,%rax; syscall */
    .trampoline_size = 9,
    .trampoline_first_size = 7,
    .context_offset = 40, /* uc_mcontext */
    .context_layout = &context_layout,
    .call_before = call_before,
    .decode = st_x86_64_effects,
    .instruction_alignment = 1,
    .system_call_register = RAX,
    .exit_call = 60,
};
