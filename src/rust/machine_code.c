#include "rust/machine_code.h"

#include "arch/arch.h"
#include "base/map.h"
#include "base/must.h"
#include "base/sort.h"
#include "formats/elf/relocate.h"
#include "formats/elf/sections.h"
#include "formats/elf/symbols.h"
#include "module/enclosing_symbol.h"

#define MOST_CASES 65536

enum table_form {
    OFFSETS, /* from the table */
    SHORT_ADDRESSES,
    LONG_ADDRESSES,
};

enum callee_kind {
    RETURNS = 1,
    DIVERGES,
};

struct st_machine_code {
    struct st_module *module;
    struct st_map callee_kinds; /* by the callee's address */
    bool has_slots;
    struct st_map slots; /* the addresses of code that the loader fills in */
    st_instructions callee;
    st_u64s marks; /* st_sort_item(ELF address, letter) of Arm's mapping symbols, sorted */
};

/* $t, $a and $d tell where Thumb code, Arm code and data begin (ELF for the Arm Architecture). */
static void read_marks(struct st_elf *elf, st_u64s *marks)
{
    struct st_elf_symbols table;
    if (!st_elf_symbols_of_type(elf, SHT_SYMTAB, &table)) {
        return;
    }

    for (size_t i = 1; i < table.count; i++) {
        struct st_elf_symbol symbol = st_elf_symbol_at(&table, i);
        struct st_slice name = st_lazy_section_string(table.names, symbol.name);
        if (name.length >= 2 && name.text[0] == '$' && symbol.section < elf->section_count &&
            (elf->sections[symbol.section].flags & SHF_EXECINSTR)) {
            st_vec_add(marks, st_sort_item((uint32_t)symbol.value, (uint8_t)name.text[1]));
        }
    }
    st_sort_unique(marks);
}

struct st_machine_code *st_machine_code_open(struct st_module *module)
{
    struct st_machine_code *code = st_xnew(struct st_machine_code);
    code->module = module;
    if (module->elf && module->elf->arch->has_literal_pools) {
        read_marks(module->elf, &code->marks);
    }
    return code;
}

void st_machine_code_close(struct st_machine_code *code)
{
    if (code) {
        st_map_free(&code->callee_kinds);
        st_map_free(&code->slots);
        st_vec_free(&code->callee);
        st_vec_free(&code->marks);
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
        struct st_lazy_section *content;
        if ((section->flags & SHF_ALLOC) && section->type == SHT_PROGBITS &&
            offset < section->size && (content = st_elf_lazy_section(elf, section, &ignored))) {
            return st_lazy_section_block(content, offset, st_min(size, section->size - offset));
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

/* Where code and data are mixed, a run of data counts as one instruction that is never passed. */
static bool read_marked(const struct st_machine_code *code, struct st_cursor *in,
                        struct st_instruction_history *history, struct st_instruction *out)
{
    const st_u64s *marks = &code->marks;
    size_t past = st_count_at_most(marks->items, marks->count,
                                   st_sort_item((uint32_t)out->elf_addr, UINT32_MAX));
    uint32_t letter = past > 0 ? st_sort_payload(marks->items[past - 1]) : 0;
    if (letter != 'd') {
        return letter == 't' && code->module->elf->arch->read_instruction(in, history, out);
    }

    uint64_t end = past < marks->count ? st_sort_key(marks->items[past]) : UINT64_MAX;
    st_skip(in, st_min(end - out->elf_addr, st_cursor_left(in)));
    out->flow = ST_FLOW_TRAP;
    return true;
}

bool st_machine_code_takes_probe(struct st_machine_code *code, const struct st_instruction *at)
{
    /* On x86, the prefixes for a lock and for the four old segments. Others may come before. */
    static const char refused[] = "\xf0\x26\x2e\x36\x3e";
    static const char others[] = "\x64\x65\x66\x67\xf2\xf3";
    struct st_cursor in = bytes_at(code->module->elf, at->elf_addr, at->size);
    uint8_t byte = st_read_u8(&in);
    while (memchr(others, byte, sizeof others - 1)) {
        byte = st_read_u8(&in);
    }
    return !code->module->elf->arch->call_pushes || !memchr(refused, byte, sizeof refused - 1);
}

void st_machine_code_decode(struct st_machine_code *code, struct st_address_range function,
                            st_instructions *out)
{
    struct st_elf *elf = code->module->elf;
    uint64_t size = function.end - function.start;
    struct st_instruction_history history = {0};
    struct st_cursor in = bytes_at(elf, function.start, st_min(size, ST_LARGEST_HOST));
    bool is_whole = st_cursor_left(&in) == size && !elf->big_endian && elf->arch->read_instruction;
    out->count = 0;
    while (is_whole && st_cursor_left(&in) > 0) {
        struct st_instruction next = {.elf_addr = function.end - st_cursor_left(&in)};
        is_whole = elf->arch->has_literal_pools ? read_marked(code, &in, &history, &next)
                                                : elf->arch->read_instruction(&in, &history, &next);
        st_vec_add(out, next);
    }
    out->count = is_whole ? out->count : 0;
}

size_t st_instruction_at(const st_instructions *instructions, uint64_t elf_addr)
{
    size_t low =
        ST_PARTITION_POINT(i, instructions->count, instructions->items[i].elf_addr < elf_addr);
    bool found = low < instructions->count && instructions->items[low].elf_addr == elf_addr;
    return found ? low : SIZE_MAX;
}

uint64_t st_machine_code_pointer(struct st_machine_code *code, uint64_t elf_addr)
{
    struct st_elf *elf = code->module->elf;
    const struct st_elf_section *section = st_elf_section_named(elf, ".rela.dyn");
    if (!code->has_slots && section) {
        struct st_cursor in = st_elf_section_content(elf, section->name);
        uint32_t unused;
        for (struct st_relocation next; st_elf_next_relocation(elf, section, &in, &next);) {
            if (next.type == elf->arch->relative_relocation && next.addend &&
                st_layout_find(&code->module->code.layout, next.addend, &unused)) {
                st_must(st_map_put(&code->slots, next.offset, next.addend));
            }
        }
    }
    code->has_slots = true;
    unsigned size = st_elf_word_size(elf);
    struct st_cursor in = bytes_at(elf, elf_addr, size);
    uint64_t relocated = st_map_get(&code->slots, elf_addr);
    return relocated ? relocated : st_read_sized(&in, size);
}

static uint64_t slot_content(struct st_machine_code *code, uint64_t slot)
{
    const struct st_elf_section *table = st_elf_section_named(code->module->elf, ".got");
    return table && slot - table->elf_addr < table->size ? st_machine_code_pointer(code, slot) : 0;
}

static enum callee_kind examine_callee(struct st_machine_code *code, uint64_t callee)
{
    struct st_enclosing_symbol found;
    if (!st_find_function_symbol(code->module, callee, &found) || found.start != callee ||
        !found.size) {
        return RETURNS;
    }
    struct st_address_range range = {callee, callee + found.size};
    st_machine_code_decode(code, range, &code->callee);
    if (code->callee.count == 0) {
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
    uint64_t kind = callee ? st_map_get(&code->callee_kinds, callee) : RETURNS;
    if (!kind) {
        kind = examine_callee(code, callee);
        st_must(st_map_put(&code->callee_kinds, callee, kind));
    }
    return kind == DIVERGES;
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

static void add_cases(struct st_elf *elf, const st_instructions *instructions, uint64_t table,
                      st_u32s *cases)
{
    const struct st_instruction *last = st_vec_last(instructions);
    uint64_t end = 0;
    for (enum table_form form = OFFSETS; form <= LONG_ADDRESSES; form++) {
        unsigned size = form == LONG_ADDRESSES ? sizeof(uint64_t) : sizeof(uint32_t);
        struct st_cursor in = bytes_at(elf, table, (uint64_t)MOST_CASES * size);
        for (uint64_t at = table; at == table || at < end; at += size) {
            uint64_t entry = (uint64_t)st_sign_extend(st_read_sized(&in, size), 8 * size);
            uint64_t target = entry + (form == OFFSETS ? table : 0);
            target = elf->is_64 ? target : (uint32_t)target;
            size_t index = st_instruction_at(instructions, target);

            /* A case that cannot happen may be at the function's end. */
            if (in.failed || (index == SIZE_MAX && target != last->elf_addr + last->size)) {
                break;
            }
            if (index != SIZE_MAX) {
                st_vec_add(cases, (uint32_t)index);
            }
            end = end ? end : table_end(instructions, table);
        }
    }
}

/* The table is the run of data after the switch. Its padding leads to no instruction past it. */
static void add_inline_cases(struct st_elf *elf, const st_instructions *instructions, size_t index,
                             st_u32s *cases)
{
    const struct st_instruction *at = &instructions->items[index];
    if (index + 2 >= instructions->count || at[1].size != 0) {
        return;
    }
    struct st_cursor in = bytes_at(elf, at[1].elf_addr, at[2].elf_addr - at[1].elf_addr);
    while (st_cursor_left(&in) >= at->case_size) {
        uint64_t target = at->elf_addr + ST_CASE_BASE + 2 * st_read_sized(&in, at->case_size);
        size_t found = st_instruction_at(instructions, target);
        if (found != SIZE_MAX && found > index + 1) {
            st_vec_add(cases, (uint32_t)found);
        }
    }
}

void st_machine_code_cases(struct st_machine_code *code, const st_instructions *instructions,
                           size_t index, st_u32s *cases)
{
    if (instructions->items[index].case_size) {
        add_inline_cases(code->module->elf, instructions, index, cases);
        return;
    }

    size_t count = cases->count;
    for (size_t back = 0; back <= st_min(ST_JUMP_TABLE_REACH, index); back++) {
        const struct st_instruction *at = &instructions->items[index - back];
        if (back > 0 && at->flow != ST_FLOW_NEXT) {
            break;
        }
        if (at->target) {
            add_cases(code->module->elf, instructions, at->target, cases);
        }
    }

    /* The table's address was loaded before a loop, so it may be any. */
    bool is_hoisted = cases->count == count;
    for (size_t i = 0; is_hoisted && i < instructions->count; i++) {
        const struct st_instruction *at = &instructions->items[i];
        if (at->flow == ST_FLOW_NEXT && at->target) {
            add_cases(code->module->elf, instructions, at->target, cases);
        }
    }
}
