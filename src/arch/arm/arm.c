/* 32-bit Arm, with its Arm and Thumb instruction sets: AAPCS32, and DWARF for the Arm Architecture.
 */
#include <elf.h>

#include "arch/arm/cortex_m.h"
#include "arch/arm/effects.h"
#include "arch/instruction.h"

enum {
    R7 = 7,
    R10 = 10,
    R11,
    R4_TO_R11 = 0xff << 4,
};

#define THUMB 1
#define CPSR_THUMB 0x20
#define XPSR_THUMB 0x1000000 /* in its place, in the core of a Cortex-M */
#define MOV_LR_PC 0x01a0e00f

/* The registers follow the head of ucontext and three more words; siginfo may come before all. */
#define CONTEXT 32
#define RT_CONTEXT (128 + CONTEXT)

static bool decode(struct st_cursor *in, uint64_t pc, struct st_effects *out)
{
    return pc & THUMB ? st_t32_effects(in, pc, out) : st_a32_effects(in, pc, out);
}

static struct st_call call_of_size(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr,
                                   unsigned size)
{
    uint8_t padded[WORD + ST_SLACK] = {0};
    memcpy(padded, code + ST_CALL_BYTES - size, size);
    struct st_cursor in = st_cursor_over(padded, size, false);
    struct st_effects effects = {.via = ST_ZERO_REGISTER};
    if (!decode(&in, return_addr - size, &effects) || effects.size != size ||
        effects.control != ST_CONTROL_CALL) {
        return (struct st_call){0};
    }
    return (struct st_call){true, effects.via == ST_ZERO_REGISTER,
                            .distance = (int64_t)(effects.target - return_addr)};
}

static struct st_call call_before(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr)
{
    struct st_call call = call_of_size(code, return_addr, WORD);
    if (call.is_call) {
        return call;
    }
    if (return_addr & THUMB) {
        return call_of_size(code, return_addr, 2);
    }
    /* Before ARMv5, any jump could follow this. */
    call.is_call = return_addr % WORD == 0 && field(st_load32(code, false), 0, 28) == MOV_LR_PC;
    return call;
}

/* add ip, pc, #N; add ip, ip, #N, once or twice; ldr pc, [ip, #N]! */
static bool read_plt_entry(struct st_cursor in, struct st_plt_entry *entry)
{
    uint32_t slot = (uint32_t)entry->elf_addr + 8;
    uint32_t bits = st_read_u32(&in);
    unsigned size = WORD;
    entry->size = WORD;
    for (; bits >> 12 == (size == WORD ? 0xe28fcU : 0xe28ccU); size += WORD) {
        slot += st_a32_constant(bits);
        bits = st_read_u32(&in);
    }
    if (size == WORD || bits >> 12 != 0xe5bcf) {
        return false;
    }
    entry->slot = slot + field(bits, 0, 12);
    entry->size = size;
    return true;
}

/* Each puts the number of sigreturn or rt_sigreturn in r7. The kernel's also has it in its SVC. */
static const struct st_trampoline trampolines[] = {
    {8, 4, CONTEXT, {0x77, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef}},
    {8, 4, RT_CONTEXT, {0xad, 0x70, 0xa0, 0xe3, 0, 0, 0, 0xef}},
    {8, 4, CONTEXT, {0x77, 0x70, 0xa0, 0xe3, 0x77, 0, 0x90, 0xef}},
    {8, 4, RT_CONTEXT, {0xad, 0x70, 0xa0, 0xe3, 0xad, 0, 0x90, 0xef}},

    /* Thumb */
    {6, 4, CONTEXT, {0x4f, 0xf0, 0x77, 0x07, 0, 0xdf}},
    {6, 4, RT_CONTEXT, {0x4f, 0xf0, 0xad, 0x07, 0, 0xdf}},
    {4, 2, CONTEXT, {0x77, 0x27, 0, 0xdf}},
    {4, 2, RT_CONTEXT, {0xad, 0x27, 0, 0xdf}},
};

/* The short BKPT does for any Thumb instruction. */
static unsigned breakpoint_kind(uint8_t first_byte)
{
    (void)first_byte;
    return 2;
}

static const struct st_calling_convention convention = {
    .arguments = {0, 1}, .results = {0, 1}, .result_address = 0};

static const char *const register_names[] = {"r0", "r1", "r2",  "r3",  "r4",  "r5", "r6", "r7",
                                             "r8", "r9", "r10", "r11", "r12", "sp", "lr"};

/* struct pt_regs, and the end of struct sigcontext, as far as CPSR */
static const struct st_register_layout layout = {
    .word_size = WORD,
    .count = 17,
    .slots = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, SP, LR, ST_SLOT_PC, ST_SLOT_STATUS},
    .mode_flag = CPSR_THUMB | XPSR_THUMB,
};

/* It has no frame records: GCC and Clang differ in Arm code, and GCC makes none in Thumb code. */
const struct st_arch st_arch_arm = {
    .name = "arm",
    .machine = EM_ARM,
    .word_size = WORD,

    .mode_bit = THUMB,
    .instruction_alignment = 2,
    .breakpoint_kind = breakpoint_kind,
    .call_before = call_before,
    .trampolines = trampolines,
    .trampoline_count = ST_COUNT(trampolines),
    .restorer_alignment = 1,

    .read_plt_entry = read_plt_entry,
    .relative_relocation = R_ARM_RELATIVE,
    .indirect_relocation = R_ARM_IRELATIVE,

    .read_instruction = st_thumb_instruction,
    .convention = &convention,

    .register_names = register_names,
    .register_count = ST_COUNT(register_names),
    .pc_name = "pc",
    .sp_name = "sp",
    .fp_name = "fp",
    .sp = SP,
    .fp = R11,
    .pc = PC,
    .link = LR,
    .result = 0,
    .return_may_pop = true,
    .preserved = R4_TO_R11 | 1 << ST_ARM_PSP,
    .stack_alignment = 8,
    .go = {.goroutine = R10,
           .handler_pushes = true,
           .injection_size = 4,
           .cgo_goroutine_offset = 20,
           .cgo_depth_offset = 16},

    .status_layout = &layout,
    .core_layout = &st_core_layout_32,
    .context_layout = &layout,

    .decode = decode,
    .system_call_register = R7,
    .exit_call = 1,
    .mode_fp = R7,
    .has_literal_pools = true,
};
