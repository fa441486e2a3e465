/* System V ABI, AMD64 supplement. */
#include <elf.h>

#include "arch/effects.h"
#include "arch/instruction.h"
#include "arch/x86/code.h"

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

#define CONTEXT_OFFSET 40 /* uc_mcontext */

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

/* mov $15, %rax or %eax; syscall */
static const struct st_trampoline trampolines[] = {
    {9, 7, CONTEXT_OFFSET, {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}},
    {7, 5, CONTEXT_OFFSET, {0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05}},
};

static const struct st_calling_convention convention = {
    .arguments = {RDI, RSI}, .results = {RAX, RDX}, .result_address = RDI};

const struct st_arch st_arch_x86_64 = {
    .name = "x86-64",
    .machine = EM_X86_64,
    .word_size = 8,

    .instruction_alignment = 1,
    .breakpoint_byte = ST_X86_BREAKPOINT,
    .call_before = st_x86_call_before,
    .may_reach = st_x86_may_reach,
    .trampolines = trampolines,
    .trampoline_count = ST_COUNT(trampolines),
    .restorer_alignment = 16, /* of glibc's __restore_rt */

    .read_plt_entry = st_x86_64_plt_entry,
    .relative_relocation = R_X86_64_RELATIVE,
    .indirect_relocation = R_X86_64_IRELATIVE,

    .read_instruction = st_x86_64_instruction,
    .convention = &convention,
    .takes_stack_address = takes_stack_address,

    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "rip",
    .sp_name = "rsp",
    .fp_name = "rbp",
    .sp = RSP,
    .fp = RBP,
    .pc = RIP,
    .link = RIP,
    .result = RAX,
    .call_pushes = true,
    .preserved = 1 << RBX | 1 << RBP | R12_TO_R15,
    .stack_alignment = 16,
    .go = {.goroutine = R14,
           .has_frame_pointer = true,
           .cgo_goroutine_offset = 48,
           .cgo_depth_offset = 40},
    .has_frame_records = true,
    .record_ends_frame = true,

    .status_layout = &status_layout,
    .core_layout = &st_core_layout_64,
    .context_layout = &context_layout,

    .perf_layout = &perf_layout,
    .perf_mask = 0xff01ff,
    .is_compat_mode = {.slot = 17, .mask = 0xffff, .value = 0x23}, /* cs is __USER32_CS */
    .has_plain_callchain = true,

    .decode = st_x86_64_effects,
    .system_call_register = RAX,
    .exit_call = 60,
};
