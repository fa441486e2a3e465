#include "rust/machine_code.h"

#include "arch/arch.h"
#include "arch/riscv/decode.h"
#include "base/map.h"
#include "formats/elf/relocate.h"
#include "formats/elf/sections.h"

#define MOST_CASES 65536
#define TABLE_REACH 8 /* instructions from the one that has a table's address to its jump */

enum table_form {
    OFFSETS, /* from the table */
    SHORT_ADDRESSES,
    LONG_ADDRESSES,
};

enum verdict {
    RETURNS = 1,
    DIVERGES,
};

struct st_machine_code {
    struct st_module *module;
    struct st_map verdicts; /* by the callee's address */
    bool has_slots;
    struct st_map slots; /* the addresses of code that the loader fills in */
    st_instructions callee;
};

struct st_machine_code *st_machine_code_open(struct st_module *module)
{
    struct st_machine_code *code = calloc(1, sizeof *code);
    if (code) {
        code->module = module;
    }
    return code;
}

void st_machine_code_close(struct st_machine_code *code)
{
    if (code) {
        st_map_free(&code->verdicts);
        st_map_free(&code->slots);
        st_vec_free(&code->callee);
        free(code);
    }
}

/* Up to `size` bytes: fewer where their section ends. */
static struct st_cursor bytes_at(struct st_elf *elf, uint64_t elf_addr, uint64_t size)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        uint64_t offset = elf_addr - section->elf_addr;
        struct st_error ignored;
        struct st_lazy_section *blob;
        if ((section->flags & SHF_ALLOC) && section->type == SHT_PROGBITS &&
            offset < section->size && (blob = st_elf_lazy_section(elf, section, &ignored))) {
            return st_lazy_section_block(blob, offset, st_min(size, section->size - offset));
        }
    }
    struct st_cursor none = st_cursor_over("", 0, false);
    st_cursor_fail(&none);
    return none;
}

uint32_t st_machine_code_constant(struct st_machine_code *code, uint64_t elf_addr)
{
    struct st_cursor in = bytes_at(code->module->elf, elf_addr, sizeof(uint32_t));
    return st_read_u32(&in);
}

static bool decode_aarch64(struct st_cursor *in, struct st_instruction *out)
{
    uint32_t bits = st_read_u32(in);
    int64_t distance = 0;
    out->size = sizeof bits;
    if ((bits & 0x7c000000) == 0x14000000) {
        out->flow = bits >> 31 ? ST_FLOW_CALL : ST_FLOW_JUMP;
        distance = st_sign_extend(bits, 26);
    } else if (bits >> 24 == 0x54 || (bits & 0x7c000000) == 0x34000000) {
        out->flow = ST_FLOW_BRANCH;
        distance = st_sign_extend(bits >> 5, bits >> 25 & 1 ? 14 : 19);
    } else if (bits >> 25 == 0x6b) { /* through a register, with or without authentication */
        static const uint8_t flows[] = {ST_FLOW_ONWARDS, ST_FLOW_CALL, ST_FLOW_RETURN,
                                        ST_FLOW_TRAP};
        out->flow = flows[bits >> 21 & 3];
    } else if (bits >> 21 == 0x6a1 || bits >> 16 == 0) {
        out->flow = ST_FLOW_TRAP;
    }
    out->target = distance ? out->elf_addr + (uint64_t)distance * 4 : 0;
    out->loads_byte = bits >> 22 == 0xe5;
    out->stores_byte = bits >> 22 == 0xe4;
    out->base = bits >> 5 & 31;
    out->offset = (int32_t)(bits >> 10 & 0xfff);
    return !in->failed;
}

/* `uppers` has for each register what lui or auipc has put there, or 0. */
static bool decode_riscv(struct st_cursor *in, unsigned xlen, uint64_t uppers[ST_RV_REGISTERS],
                         struct st_instruction *out)
{
    uint32_t bits = st_read_u16(in);
    bits |= st_rv_size(bits) == 4 ? (uint32_t)st_read_u16(in) << 16 : 0;
    struct st_rv_instruction decoded = st_rv_decode(bits, xlen);
    const char *name = decoded.name ? decoded.name : "";
    uint64_t upper = uppers[decoded.rs1];
    uint64_t whole = upper ? st_rv_wrap(upper + (uint64_t)decoded.immediate, xlen) : 0;
    out->size = (uint8_t)st_rv_size(bits);
    if (decoded.flow == ST_RV_BRANCH || decoded.flow == ST_RV_JUMP) {
        out->target = st_rv_target(&decoded, out->elf_addr, xlen);
        out->flow = decoded.flow == ST_RV_BRANCH ? ST_FLOW_BRANCH
                    : decoded.rd                 ? ST_FLOW_CALL
                                                 : ST_FLOW_JUMP;
    } else if (decoded.flow == ST_RV_JUMP_REGISTER) {
        out->target = whole;
        out->flow = decoded.rd                ? ST_FLOW_CALL
                    : whole                   ? ST_FLOW_JUMP
                    : decoded.rs1 == ST_RV_RA ? ST_FLOW_RETURN
                                              : ST_FLOW_ONWARDS;
    } else if (decoded.flow != ST_RV_NEXT && strcmp(name, "ecall") != 0) {
        out->flow = ST_FLOW_TRAP;
    } else if (strcmp(name, "addi") == 0) {
        out->target = whole;
    }
    out->is_sum = strcmp(name, "add") == 0 || strstr(name, "add.uw") || strcmp(name, "sh2add") == 0;
    out->loads_byte = decoded.loads && decoded.access_size == 1;
    out->stores_byte = decoded.stores && decoded.access_size == 1;
    out->base = decoded.rs1;
    out->offset = (int32_t)decoded.immediate;

    bool is_relative = strcmp(name, "auipc") == 0;
    bool is_upper = is_relative || strcmp(name, "lui") == 0;
    uppers[decoded.rd] = is_upper && decoded.rd
                             ? (uint64_t)decoded.immediate + (is_relative ? out->elf_addr : 0)
                             : 0;
    return !in->failed;
}

/* A tail call goes to an address as it was loaded, and a switch to a sum. */
static bool is_switch(const st_instructions *before, uint16_t machine)
{
    size_t reach = st_min(machine == EM_RISCV ? TABLE_REACH : 3, before->count);
    bool has_sum = false;
    bool has_table = machine != EM_RISCV;
    for (const struct st_instruction *at = before->items + before->count;
         reach-- > 0 && (--at)->flow == ST_FLOW_NEXT;) {
        has_sum |= at->is_sum;
        has_table |= at->target != 0;
    }
    return has_sum && has_table;
}

bool st_machine_code_decode(struct st_machine_code *code, struct st_address_range function,
                            st_instructions *out)
{
    struct st_elf *elf = code->module->elf;
    uint64_t size = function.end - function.start;
    uint64_t uppers[ST_RV_REGISTERS] = {0};
    struct st_cursor in = bytes_at(elf, function.start, st_min(size, ST_LARGEST_HOST));
    bool is_whole = st_cursor_left(&in) == size && !elf->big_endian;
    out->count = 0;
    while (is_whole && st_cursor_left(&in) > 0) {
        struct st_instruction next = {.elf_addr = function.end - st_cursor_left(&in)};
        is_whole = elf->machine == EM_RISCV ? decode_riscv(&in, elf->is_64 ? 64 : 32, uppers, &next)
                   : elf->machine == EM_AARCH64
                       ? decode_aarch64(&in, &next)
                       : elf->machine == EM_X86_64 && st_decode_x86(&in, &next);
        if (next.flow == ST_FLOW_ONWARDS && !next.is_through_slot && is_switch(out, elf->machine)) {
            next.flow = ST_FLOW_SWITCH;
        }
        if (!st_vec_push(out, next)) {
            return false;
        }
    }
    out->count = is_whole ? out->count : 0;
    return true;
}

size_t st_instruction_at(const st_instructions *instructions, uint64_t elf_addr)
{
    size_t low = 0;
    for (size_t high = instructions->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (instructions->items[middle].elf_addr < elf_addr) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    bool found = low < instructions->count && instructions->items[low].elf_addr == elf_addr;
    return found ? low : SIZE_MAX;
}

static bool is_relative(uint16_t machine, uint32_t type)
{
    return type == (machine == EM_X86_64    ? R_X86_64_RELATIVE
                    : machine == EM_AARCH64 ? R_AARCH64_RELATIVE
                                            : R_RISCV_RELATIVE);
}

/* The maps here are only caches: without them, a pointer is unknown and a callee taken to return.
 */
uint64_t st_machine_code_pointer(struct st_machine_code *code, uint64_t elf_addr)
{
    struct st_elf *elf = code->module->elf;
    const struct st_elf_section *section = st_elf_section_named(elf, ".rela.dyn");
    if (!code->has_slots && section) {
        struct st_cursor in = st_elf_section_content(elf, section->name);
        uint32_t unused;
        for (struct st_relocation next; st_elf_next_relocation(elf, section, &in, &next);) {
            if (is_relative(elf->machine, next.type) && next.addend &&
                st_layout_find(&code->module->code.layout, next.addend, &unused)) {
                st_map_put(&code->slots, next.offset, next.addend);
            }
        }
    }
    code->has_slots = true;
    unsigned size = elf->is_64 ? sizeof(uint64_t) : sizeof(uint32_t);
    struct st_cursor in = bytes_at(elf, elf_addr, size);
    uint64_t relocated = st_map_get(&code->slots, elf_addr);
    return relocated ? relocated : st_read_sized(&in, size);
}

static uint64_t slot_content(struct st_machine_code *code, uint64_t slot)
{
    const struct st_elf_section *table = st_elf_section_named(code->module->elf, ".got");
    return table && slot - table->elf_addr < table->size ? st_machine_code_pointer(code, slot) : 0;
}

static enum verdict judge(struct st_machine_code *code, uint64_t callee)
{
    struct st_module_symbols *symbols = st_module_symbols(code->module, ST_SPACE_CODE);
    uint32_t offset;
    const struct st_symbol *symbol =
        symbols && st_layout_find(&code->module->code.layout, callee, &offset)
            ? st_symbol_table_find(&symbols->table, offset)
            : NULL;
    if (!symbol || symbol->start != offset || (symbol->flags & ST_SYMBOL_UNSIZED)) {
        return RETURNS;
    }
    struct st_address_range range = {callee, callee + symbol->end - offset};
    if (!st_machine_code_decode(code, range, &code->callee) || code->callee.count == 0) {
        return RETURNS;
    }
    ST_VEC_EACH (at, &code->callee) {
        bool jumps = at->flow == ST_FLOW_JUMP || at->flow == ST_FLOW_BRANCH;
        if (at->flow == ST_FLOW_RETURN || at->flow == ST_FLOW_ONWARDS ||
            (jumps && (at->target < range.start || at->target >= range.end))) {
            return RETURNS;
        }
    }
    return DIVERGES;
}

bool st_machine_code_diverges(struct st_machine_code *code, const struct st_instruction *call)
{
    uint64_t callee = call->is_through_slot ? slot_content(code, call->target) : call->target;
    uint64_t verdict = callee ? st_map_get(&code->verdicts, callee) : RETURNS;
    if (!verdict) {
        verdict = judge(code, callee);
        st_map_put(&code->verdicts, callee, verdict);
    }
    return verdict == DIVERGES;
}

/* Where the next thing that the function refers to begins. */
static uint64_t table_end(const st_instructions *instructions, uint64_t table)
{
    uint64_t end = UINT64_MAX;
    ST_VEC_EACH (other, instructions) {
        if ((other->flow == ST_FLOW_NEXT || other->flow == ST_FLOW_SWITCH) &&
            other->target > table) {
            end = st_min(end, other->target);
        }
    }
    return end;
}

static bool add_cases(struct st_elf *elf, const st_instructions *instructions, uint64_t table,
                      st_u32s *cases)
{
    const struct st_instruction *last = st_vec_last(instructions);
    uint64_t end = 0;
    for (enum table_form form = OFFSETS; form <= LONG_ADDRESSES; form++) {
        unsigned size = form == LONG_ADDRESSES ? sizeof(uint64_t) : sizeof(uint32_t);
        struct st_cursor in = bytes_at(elf, table, (uint64_t)MOST_CASES * size);
        for (uint64_t at = table; at == table || at < end; at += size) {
            uint64_t entry = (uint64_t)st_sign_extend(st_read_sized(&in, size), 8 * size);
            uint64_t target =
                st_rv_wrap(entry + (form == OFFSETS ? table : 0), elf->is_64 ? 64 : 32);
            size_t index = st_instruction_at(instructions, target);

            /* A case that cannot happen may be at the function's end. */
            if (in.failed || (index == SIZE_MAX && target != last->elf_addr + last->size)) {
                break;
            }
            if (index != SIZE_MAX && !st_vec_push(cases, (uint32_t)index)) {
                return false;
            }
            end = end ? end : table_end(instructions, table);
        }
    }
    return true;
}

bool st_machine_code_cases(struct st_machine_code *code, const st_instructions *instructions,
                           size_t index, st_u32s *cases)
{
    size_t count = cases->count;
    bool ok = true;
    for (size_t back = 0; ok && back <= st_min(TABLE_REACH, index); back++) {
        const struct st_instruction *at = &instructions->items[index - back];
        if (back > 0 && at->flow != ST_FLOW_NEXT) {
            break;
        }
        ok = !at->target || add_cases(code->module->elf, instructions, at->target, cases);
    }

    /* The table's address was loaded before a loop, so it may be any. */
    bool is_hoisted = cases->count == count;
    for (size_t i = 0; ok && is_hoisted && i < instructions->count; i++) {
        const struct st_instruction *at = &instructions->items[i];
        ok = at->flow != ST_FLOW_NEXT || !at->target ||
             add_cases(code->module->elf, instructions, at->target, cases);
    }
    return ok;
}
