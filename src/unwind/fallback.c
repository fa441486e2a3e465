/*
 * Finding a caller where no rules say how. Nothing here searches the stack for what looks like a
 * return address: old ones lie all over it. Each way needs evidence, and without any the walk ends.
 */
#include "unwind/expression.h"
#include "unwind/walk.h"

struct record {
    uint64_t address;
    uint64_t caller_fp;
    uint64_t return_addr;
};

static bool is_in_plt(const struct st_code_range *code, uint64_t runtime_addr)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    for (size_t i = 0; code->module->elf && i < ST_COUNT(names); i++) {
        const struct st_elf_section *plt = st_elf_section_named(code->module->elf, names[i]);
        if (plt && runtime_addr - code->bias - plt->elf_addr < plt->size) {
            return true;
        }
    }
    return false;
}

/* The runtime address of the symbol that holds an address, or 0. */
static uint64_t function_start(const struct st_code_range *code, uint64_t runtime_addr)
{
    uint32_t offset;
    if (!st_layout_find(&code->module->code.layout, runtime_addr - code->bias, &offset)) {
        return 0;
    }
    const struct st_module_symbols *symbols = st_module_symbols(code->module, ST_SPACE_CODE);
    const struct st_symbol *symbol = symbols ? st_symbol_table_find(&symbols->table, offset) : NULL;
    return symbol ? runtime_addr - (offset - symbol->start) : 0;
}

bool st_walk_derive_row(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    uint64_t site = st_frame_site(&walk->frame);
    const struct st_code_range *code = arch->derive_row ? st_walk_find_code(walk, site) : NULL;
    if (code && walk->derived_site != site) {
        struct st_code_query query = {walk->frame.registers.pc, site,
                                      code->module ? function_start(code, site) : 0,
                                      st_walk_read_code, walk};
        walk->derived_site = arch->derive_row(&query, &walk->derived_row) ? site : 0;
    }
    if (!code || walk->derived_site != site) {
        return false;
    }
    walk->row = &walk->derived_row;
    walk->checks_calls = true;
    return true;
}

/* Where a call has just left the return address. */
static bool read_link(const struct st_walk *walk, uint64_t *return_addr)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    if (arch->call_pushes) {
        return st_memory_word(&walk->target->memory, registers->values[arch->sp], return_addr) ==
               ST_MEMORY_READ;
    }
    *return_addr = st_walk_strip(walk, registers->values[arch->link]);
    return st_register_is_known(registers, arch->link);
}

/* Whether the pc came from the stack by a return, which leaves it just below the stack pointer. */
static bool was_returned_to(const struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    uint64_t below;
    if (!arch->call_pushes) {
        return read_link(walk, &below) && below == st_walk_strip(walk, registers->pc);
    }
    st_memory_word(&walk->target->memory, registers->values[arch->sp] - ST_WORD, &below);
    return registers->pc != 0 && below == registers->pc;
}

enum entry_evidence {
    NO_EVIDENCE,
    IS_CALLER, /* but the function may have moved the stack pointer */
    IS_JUST_CALLED,
};

/* What speaks for the return address still being where the call left it. */
static enum entry_evidence weigh_link(struct st_walk *walk, uint64_t return_addr)
{
    uint64_t pc = walk->frame.registers.pc;
    struct st_call call = {.is_call = true};
    if (!st_walk_find_code(walk, return_addr - 1) ||
        (st_walk_call_before(walk, return_addr, &call) && !call.is_call)) {
        return NO_EVIDENCE;
    }

    const struct st_code_range *code = st_walk_find_code(walk, pc);
    if (!code) {
        return IS_JUST_CALLED; /* through a null or wild pointer */
    }
    if (!code->module) {
        return NO_EVIDENCE;
    }
    uint64_t start = function_start(code, pc);
    if (start == pc || is_in_plt(code, pc)) {
        return IS_JUST_CALLED;
    }
    if (start == 0 || function_start(code, return_addr - 1) == start) {
        return NO_EVIDENCE;
    }

    /* Only the function's own calls change a link register, but a stack slot can hold anything. */
    if (!walk->target->arch->call_pushes) {
        return IS_CALLER;
    }
    return call.is_direct && return_addr + (uint64_t)call.distance == start ? IS_JUST_CALLED
                                                                            : NO_EVIDENCE;
}

static bool step_by_entry(struct st_walk *walk, uint64_t return_addr, enum entry_evidence evidence)
{
    const struct st_arch *arch = walk->target->arch;
    struct st_registers *registers = &walk->frame.registers;
    uint64_t sp = registers->values[arch->sp] + (arch->call_pushes ? ST_WORD : 0);
    registers->pc = return_addr;
    registers->known &= evidence == IS_JUST_CALLED ? arch->preserved : 1U << arch->fp;
    if (evidence == IS_JUST_CALLED) {
        st_register_set(registers, arch->sp, sp);
    }
    walk->frame.found_by = ST_BY_ENTRY;
    return st_walk_climb(walk, sp);
}

/* Reads the record that the frame pointer points at, if it points into the stack ahead. */
static enum st_stop_reason read_record(struct st_walk *walk, struct record *record)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    unsigned word = st_arch_word_size(arch);
    record->address = registers->values[arch->fp] + (uint64_t)arch->record_offset;
    if (!st_register_is_known(registers, arch->fp) || record->address % word != 0 ||
        record->address < walk->part.high) {
        return ST_STOP_NO_RULES;
    }

    uint8_t bytes[2 * ST_WORD] = {0};
    enum st_memory_status status =
        st_memory_read(&walk->target->memory, record->address, bytes, (size_t)2 * word);
    if (status != ST_MEMORY_READ) {
        return status == ST_MEMORY_UNMAPPED ? ST_STOP_NO_RULES : st_stop_for(status);
    }
    record->caller_fp = st_load_sized(bytes, word, false);
    record->return_addr = st_walk_strip(walk, st_load_sized(bytes + word, word, false));
    return ST_STOP_NOT_YET;
}

static bool is_believable(struct st_walk *walk, const struct record *record)
{
    struct st_call call;
    if (st_walk_is_trampoline(walk, record->return_addr)) {
        return true;
    }
    if (st_walk_call_before(walk, record->return_addr, &call)) {
        return call.is_call;
    }
    /* Without the code, the record must at least lead on to another. */
    return st_walk_find_code(walk, record->return_addr - 1) &&
           record->caller_fp > record->address &&
           record->caller_fp % st_arch_word_size(walk->target->arch) == 0;
}

static bool step_by_record(struct st_walk *walk, const struct record *record)
{
    const struct st_arch *arch = walk->target->arch;
    struct st_registers *registers = &walk->frame.registers;
    uint64_t end = record->address + (size_t)2 * st_arch_word_size(arch);
    registers->pc = record->return_addr;
    registers->known = 0;
    st_register_set(registers, arch->fp, record->caller_fp);
    if (arch->record_ends_frame) {
        st_register_set(registers, arch->sp, end);
    }
    walk->frame.found_by = ST_BY_FRAME_POINTER;
    return st_walk_climb(walk, end);
}

bool st_step_without_rules(struct st_walk *walk)
{
    const struct st_frame *frame = &walk->frame;
    uint64_t pc = frame->registers.pc;
    bool is_code = st_walk_find_code(walk, st_frame_site(frame)) != NULL;
    walk->checks_calls = true;
    if (!is_code && was_returned_to(walk)) {
        return st_walk_stop(walk, ST_STOP_NOT_CODE, pc);
    }

    uint64_t link = 0;
    enum entry_evidence evidence =
        frame->is_interrupted && read_link(walk, &link) ? weigh_link(walk, link) : NO_EVIDENCE;
    if (evidence == IS_JUST_CALLED) {
        return step_by_entry(walk, link, evidence);
    }
    if (!is_code) {
        return st_walk_stop(walk, ST_STOP_NOT_CODE, pc);
    }

    struct record record = {0};
    enum st_stop_reason failure = read_record(walk, &record);
    if (evidence == IS_CALLER && (failure || record.return_addr != link)) {
        return step_by_entry(walk, link, evidence);
    }
    if (!failure && is_believable(walk, &record)) {
        return step_by_record(walk, &record);
    }
    if (!failure || failure == ST_STOP_NO_RULES) {
        failure = walk->has_damaged_rules ? ST_STOP_BAD_RULES : ST_STOP_NO_RULES;
    }
    return st_walk_stop(walk, failure, record.address);
}
