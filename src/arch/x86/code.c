#include "arch/x86/code.h"

#define CALL_RELATIVE 0xe8
#define CALL_RELATIVE_SIZE 5
#define GROUP_5 0xff
#define GROUP_5_CALL 2
#define CALL_BY_RIP 0x15 /* a ModR/M byte */

#define PLT_ENTRY_SIZE 16
#define SHORT_PLT_ENTRY_SIZE 8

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
struct st_call st_x86_call_before(const uint8_t code[ST_CALL_BYTES], uint64_t return_addr)
{
    (void)return_addr;
    const uint8_t *end = code + ST_CALL_BYTES;
    if (end[-CALL_RELATIVE_SIZE] == CALL_RELATIVE) {
        return (struct st_call){true, true, .distance = (int32_t)st_load32(end - 4, false)};
    }
    for (unsigned size = 2; size < ST_CALL_BYTES; size++) {
        const uint8_t *at = end - size;
        if (at[0] == GROUP_5 && (at[1] >> 3 & 7) == GROUP_5_CALL &&
            instruction_size(at[1], size > 2 ? at[2] : 0) == size) {
            bool is_through_slot = at[1] == CALL_BY_RIP;
            return (struct st_call){
                .is_call = true,
                .is_through_slot = is_through_slot,
                .distance = is_through_slot ? (int32_t)st_load32(end - 4, false) : 0,
            };
        }
    }
    return (struct st_call){0};
}

/* Where instructions begin is not known, so each byte is taken for an opcode. */
bool st_x86_may_reach(const uint8_t *code, size_t size, uint64_t callee)
{
    bool found = false;
    for (size_t at = 0; at < size; at++) {
        const uint8_t *op = code + at;
        uint64_t far = at + 5 + (uint64_t)(int32_t)st_load32(op + 1, false);
        uint64_t near = at + 2 + (uint64_t)(int8_t)op[1];
        bool is_far_jump = op[0] == 0xe9 || (at > 0 && op[-1] == 0x0f && op[0] >> 4 == 8);
        found |= (op[0] == CALL_RELATIVE && far == callee) || (is_far_jump && far >= size) ||
                 (op[0] == 0xeb && near >= size) || (op[0] == GROUP_5 && (op[1] & 0x38) == 0x20);
    }
    return found;
}

static bool take_bytes(struct st_cursor *in, const char *bytes)
{
    size_t size = strlen(bytes);
    return st_cursor_left(in) >= size && memcmp(in->at, bytes, size) == 0 && st_skip(in, size);
}

/* [endbr] [mov $index, %r11d or %ecx] [bnd] jmp *slot */
static bool read_plt_entry(struct st_cursor in, bool is_64, struct st_plt_entry *entry)
{
    const uint8_t *start = in.at;
    entry->size = PLT_ENTRY_SIZE;
    if (take_bytes(&in, "\xf3\x0f\x1e")) {
        st_skip(&in, 1);
    }
    if (take_bytes(&in, is_64 ? "\x41\xbb" : "\xb9")) {
        st_skip(&in, 4);
    }
    take_bytes(&in, "\xf2");

    bool is_based = !is_64 && take_bytes(&in, "\xff\xa3");
    if (!is_based && !take_bytes(&in, "\xff\x25")) {
        return false;
    }
    uint64_t operand = (uint64_t)(int32_t)st_read_u32(&in);
    uint64_t next_addr = entry->elf_addr + (uint64_t)(in.at - start);
    bool is_mold = take_bytes(&in, "\xcc"); /* the other linkers pad with no-ops */

    /* Position-independent i386 code holds this address in %ebx. */
    uint64_t table = is_mold || !entry->got_plt ? entry->got : entry->got_plt;
    entry->slot = is_64 ? next_addr + operand : (uint32_t)(operand + (is_based ? table : 0));

    bool is_padded =
        is_mold ? take_bytes(&in, "\xcc") : take_bytes(&in, "\x66\x90") || take_bytes(&in, "\x90");
    if (is_padded && in.at - start == SHORT_PLT_ENTRY_SIZE) {
        entry->size = SHORT_PLT_ENTRY_SIZE;
    }
    return !in.failed;
}

bool st_x86_64_plt_entry(struct st_cursor in, struct st_plt_entry *entry)
{
    return read_plt_entry(in, true, entry);
}

bool st_i386_plt_entry(struct st_cursor in, struct st_plt_entry *entry)
{
    return read_plt_entry(in, false, entry);
}
