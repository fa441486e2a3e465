/* System V ABI, Intel386 supplement. */
#include <elf.h>

#include "arch/effects.h"
#include "arch/x86/code.h"

enum {
    EAX,
    ECX,
    EDX,
    EBX,
    ESP,
    EBP,
    ESI,
    EDI,
    EIP,
    OTHER = ST_SLOT_OTHER,
};

/* The signal's number, two pointers, siginfo, and the head of ucontext. */
#define RT_CONTEXT (12 + 128 + 20)

/* The old kind pops the signal's number, and so is listed both before and after that. */
static const struct st_trampoline trampolines[] = {
    {8, 0, 4, {0x58, 0xb8, 0x77, 0, 0, 0, 0xcd, 0x80}},
    {7, 5, 0, {0xb8, 0x77, 0, 0, 0, 0xcd, 0x80}},
    {7, 5, RT_CONTEXT, {0xb8, 0xad, 0, 0, 0, 0xcd, 0x80}},
};

static const char *const register_names[] = {"eax", "ecx", "edx", "ebx", "esp",
                                             "ebp", "esi", "edi", "eip"};

/* struct user_regs_struct, as far as its last general register */
static const struct st_register_layout status_layout = {4,
                                                        16,
                                                        {EBX, ECX, EDX, ESI, EDI, EBP, EAX, OTHER,
                                                         OTHER, OTHER, OTHER, OTHER, ST_SLOT_PC,
                                                         OTHER, OTHER, ESP}};

/* struct sigcontext */
static const struct st_register_layout context_layout = {
    4,
    15,
    {OTHER, OTHER, OTHER, OTHER, EDI, ESI, EBP, ESP, EBX, EDX, ECX, EAX, OTHER, OTHER, ST_SLOT_PC}};

const struct st_arch st_arch_i386 = {
    .name = "i386",
    .machine = EM_386,
    .word_size = 4,

    .instruction_alignment = 1,
    .breakpoint_byte = ST_X86_BREAKPOINT,
    .call_before = st_x86_call_before,
    .may_reach = st_x86_may_reach,
    .trampolines = trampolines,
    .trampoline_count = ST_COUNT(trampolines),

    .read_plt_entry = st_i386_plt_entry,
    .relative_relocation = R_386_RELATIVE,
    .indirect_relocation = R_386_IRELATIVE,

    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "eip",
    .sp_name = "esp",
    .fp_name = "ebp",
    .sp = ESP,
    .fp = EBP,
    .pc = EIP,
    .link = EIP,
    .result = EAX,
    .call_pushes = true,
    .preserved = 1 << EBX | 1 << EBP | 1 << ESI | 1 << EDI,
    .stack_alignment = 4, /* the ABI asks for 16, but much code does without */

    /* Go keeps the goroutine in thread-local storage, so this names a register that is never known.
     */
    .go = {.goroutine = ST_REGISTER_COUNT - 1, .cgo_goroutine_offset = 8, .cgo_depth_offset = 4},
    .has_frame_records = true,
    .record_ends_frame = true,

    .status_layout = &status_layout,
    .core_layout = &st_core_layout_32,
    .context_layout = &context_layout,

    .decode = st_i386_effects,
    .system_call_register = EAX,
    .exit_call = 1,
    .callees_may_pop = true,
};
