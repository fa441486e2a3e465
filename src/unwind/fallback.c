/*
 * Finding a caller where no rules say how. Nothing here searches the stack for what looks like a
 * return address: old ones lie all over it. Each way needs evidence, and without any the walk ends.
 */
#include "arch/linux.h"
#include "formats/elf/plt.h"
#include "unwind/expression.h"
#include "unwind/module_code.h"
#include "unwind/table.h"
#include "unwind/walk.h"

/* Instructions. Such rows are not kept, since generated code changes. */
#define UNCACHED_BUDGET 4096
#define SAMPLE_BUDGET 256 /* a function without a frame record is mostly short */
#define WORDS_LOOKED_AT 32
#define LARGEST_GENERATED_FRAME (4 * ST_KIB)

/* The kernel puts at most this much between `argc` and the first argument's text. */
#define ARGUMENTS_REACH (8 * ST_MIB)

struct frame_record {
    uint64_t address;
    uint64_t caller_fp;
    uint64_t return_addr;
};

/* The runtime address of the symbol that holds an address, or 0. */
static uint64_t function_start(const struct st_code_range *code, uint64_t runtime_addr)
{
    uint64_t elf_addr = runtime_addr - code->bias;
    uint64_t function = st_module_code_query(code->module, elf_addr, elf_addr).function;
    return function ? function + code->bias : 0;
}

/* Where a call has just left the return address. */
static bool read_link(struct st_walk *walk, uint64_t *return_addr)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    if (arch->call_pushes) {
        return st_walk_read_word(walk, registers->values[arch->sp], return_addr) == ST_MEMORY_READ;
    }
    *return_addr = st_walk_strip(walk, registers->values[arch->link]);
    return st_register_is_known(registers, arch->link);
}

/* Whether a return gave the pc. That leaves it in the link register, or just below the stack. */
static bool was_returned_to(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    uint64_t pc = st_walk_strip(walk, registers->pc) | registers->mode;
    uint64_t word;
    if (!arch->call_pushes && read_link(walk, &word) && word == pc) {
        return true;
    }
    st_walk_read_word(walk, registers->values[arch->sp] - arch->word_size, &word);
    return (arch->call_pushes || arch->return_may_pop) && pc != 0 && word == pc;
}

enum entry_evidence {
    NO_EVIDENCE,
    MAY_BE_CALLER, /* which a frame pointer would skip; a sample has no note to say so */
    IS_CALLER,     /* but the function may have moved the stack pointer */
    IS_JUST_CALLED,
};

/* Code that cannot be read gets the benefit of the doubt, and so does an interpreter's. */
static bool may_be_return_address(struct st_walk *walk, uint64_t address)
{
    struct st_call call;
    if (st_walk_trampoline(walk, address)) {
        return true;
    }
    const struct st_code_range *code = st_walk_find_code(walk, address - 1);
    return code && (!code->module || !st_walk_call_before(walk, address, &call) || call.is_call);
}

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
        const struct st_arch *arch = walk->target->arch;
        uint64_t sp = walk->frame.registers.values[arch->sp];
        bool is_aligned = (sp + arch->word_size) % arch->stack_alignment == 0;
        return arch->call_pushes && is_aligned ? MAY_BE_CALLER : NO_EVIDENCE;
    }
    uint64_t start = function_start(code, pc);
    if (start == pc ||
        (code->module->elf && st_elf_is_in_plt(code->module->elf, pc - code->bias))) {
        return IS_JUST_CALLED;
    }
    if (start == 0 ||
        function_start(code, st_arch_code_addr(walk->target->arch, return_addr) - 1) == start) {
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
    uint64_t sp = registers->values[arch->sp] + (uint64_t)st_arch_pushed_size(arch);
    registers->pc = return_addr;
    registers->known &= evidence == IS_JUST_CALLED ? arch->preserved : 1U << arch->fp;
    if (evidence == IS_JUST_CALLED) {
        st_register_set(registers, arch->sp, sp);
    }
    walk->frame.found_by = ST_BY_ENTRY;
    return st_walk_climb(walk, sp);
}

/* Reads the record that the frame pointer points at, if it points into the stack ahead. */
static enum st_stop_reason read_record(struct st_walk *walk, struct frame_record *record)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    unsigned word = arch->word_size;
    record->address = registers->values[arch->fp] + (uint64_t)arch->record_offset;
    if (!arch->has_frame_records || !st_register_is_known(registers, arch->fp) ||
        record->address % word != 0 || record->address < walk->part.high) {
        return ST_STOP_NO_RULES;
    }

    uint8_t bytes[2 * sizeof(uint64_t)] = {0};
    enum st_memory_status status =
        st_memory_read(&walk->target->memory, record->address, bytes, (size_t)2 * word);
    if (status != ST_MEMORY_READ) {
        return status == ST_MEMORY_UNMAPPED ? ST_STOP_NO_RULES : st_stop_for(status);
    }
    record->caller_fp = st_load_sized(bytes, word, false);
    record->return_addr = st_walk_strip(walk, st_load_sized(bytes + word, word, false));
    return ST_STOP_NOT_YET;
}

static bool is_believable(struct st_walk *walk, const struct frame_record *record)
{
    struct st_call call;
    if (st_walk_trampoline(walk, record->return_addr)) {
        return true;
    }
    bool is_read = st_walk_call_before(walk, record->return_addr, &call);
    const struct st_code_range *code = st_walk_find_code(walk, record->return_addr - 1);
    if (is_read && (call.is_call || (code && code->module))) {
        return call.is_call;
    }
    /* Without a call to show, the record must at least lead on to another. */
    return code && record->caller_fp > record->address &&
           record->caller_fp % walk->target->arch->word_size == 0;
}

static bool step_by_record(struct st_walk *walk, const struct frame_record *record)
{
    const struct st_arch *arch = walk->target->arch;
    struct st_registers *registers = &walk->frame.registers;
    uint64_t end = record->address + (size_t)2 * arch->word_size;
    registers->pc = record->return_addr;
    registers->known = 0;
    st_register_set(registers, arch->fp, record->caller_fp);
    if (arch->record_ends_frame) {
        st_register_set(registers, arch->sp, end);
    }
    walk->frame.found_by = ST_BY_FRAME_POINTER;
    return st_walk_climb(walk, end);
}

/*
 * Whether a generated function may have no record of its own, so that its frame pointer would skip
 * its caller. Then a return address lies below that record. This only spares us reading the code.
 */
static bool may_lack_record(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    struct frame_record record;
    uint64_t sp = walk->frame.registers.values[arch->sp];
    if (!arch->call_pushes || read_record(walk, &record) ||
        record.address - sp > (uint64_t)WORDS_LOOKED_AT * arch->word_size) {
        return true;
    }
    for (uint64_t at = sp, word; at < record.address; at += arch->word_size) {
        st_walk_read_word(walk, at, &word);
        if (st_walk_find_code(walk, word - 1)) {
            return true;
        }
    }
    return false;
}

/*
 * Whether a generated caller may only align the stack and pass the call on, as Python's stub for
 * each function does: a return address is just above its stack pointer, and no record is there.
 */
static bool may_be_stub(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    uint64_t sp = registers->values[arch->sp];
    uint64_t word;
    if (!arch->call_pushes || !st_register_is_known(registers, arch->sp) ||
        (st_register_is_known(registers, arch->fp) && registers->values[arch->fp] == sp)) {
        return false;
    }
    st_walk_read_word(walk, sp + arch->word_size, &word);
    const struct st_code_range *code = st_walk_find_code(walk, word - 1);
    return code && code->module;
}

/*
 * Whether a frame below the record may have saved the frame pointer, and so not set its own. The
 * JVM's compiled methods do that, and the record is then that of an interpreted one far above.
 */
static bool is_outer_record(struct st_walk *walk, const struct frame_record *record)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_registers *registers = &walk->frame.registers;
    if (!arch->call_pushes || !st_register_is_known(registers, arch->sp)) {
        return false;
    }
    uint64_t sp = registers->values[arch->sp];
    uint64_t end = st_min(record->address, sp + LARGEST_GENERATED_FRAME);
    for (uint64_t at = sp, word; at < end; at += arch->word_size) {
        st_walk_read_word(walk, at, &word);
        if (word == record->address &&
            st_walk_read_word(walk, at + arch->word_size, &word) == ST_MEMORY_READ &&
            st_walk_find_code(walk, word - 1)) {
            return true;
        }
    }
    return false;
}

/* Like may_lack_record, for a caller. There are many, and reading the code of each is slow. */
static bool caller_lacks_record(struct st_walk *walk)
{
    struct frame_record record;
    return read_record(walk, &record) || is_outer_record(walk, &record) || may_be_stub(walk);
}

static const struct st_row *derive_from_memory(struct st_walk *walk, struct st_code_range code)
{
    const struct st_frame *frame = &walk->frame;
    uint64_t lookup_pc = st_frame_lookup_pc(frame);
    if (walk->derived_pc == lookup_pc) {
        return &walk->derived_row;
    }
    bool is_sampled = !code.module && !walk->target->checks_all_calls;
    if (is_sampled &&
        !(frame->is_interrupted ? may_lack_record(walk) : caller_lacks_record(walk))) {
        return NULL;
    }

    struct st_code_query query = {frame->registers.pc, lookup_pc, frame->registers.mode};
    if (code.module) {
        struct st_code_query known =
            st_module_code_query(code.module, query.pc - code.bias, lookup_pc - code.bias);
        query.function = known.function ? known.function + code.bias : 0;
        query.function_size = known.function_size;
        query.is_fragment = known.is_fragment;
    }
    struct st_code_reader reader = {walk->target->arch, st_walk_read_code, .context = walk,
                                    .budget = is_sampled ? SAMPLE_BUDGET : UNCACHED_BUDGET};
    walk->derived_pc = st_derive_row(&reader, &query, &walk->derived_row) ? lookup_pc : 0;
    return walk->derived_pc ? &walk->derived_row : NULL;
}

bool st_walk_derive_row(struct st_walk *walk)
{
    const struct st_frame *frame = &walk->frame;
    uint64_t lookup_pc = st_frame_lookup_pc(frame);
    const struct st_code_range *code = st_walk_find_code(walk, lookup_pc);
    if (!code) {
        return false;
    }

    const struct st_row *row =
        code->module && st_module_has_code(code->module)
            ? st_module_derived_row(code->module,
                                    (frame->registers.pc - code->bias) | frame->registers.mode,
                                    lookup_pc - code->bias)
            : derive_from_memory(walk, *code);
    if (!row || (row->cfa.kind != ST_RULE_UNDEFINED &&
                 !st_register_is_known(&frame->registers, row->cfa.source))) {
        return false;
    }
    walk->row = row;
    walk->checks_calls = true;
    return true;
}

/* Whether the kernel's `argc` and `argv` are at this address. */
static bool is_top_of_first_stack(const struct st_walk *walk, uint64_t address)
{
    const struct st_arch *arch = walk->target->arch;
    uint64_t count;
    uint64_t first;
    uint64_t last;
    st_walk_read_word(walk, address, &count);
    st_walk_read_word(walk, address + arch->word_size, &first);
    return count - 1 < ARGUMENTS_REACH / arch->word_size && first - address - 1 < ARGUMENTS_REACH &&
           st_walk_read_word(walk, address + (count + 1) * arch->word_size, &last) ==
               ST_MEMORY_READ &&
           last == 0;
}

static void count_frameless(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_frame *frame = &walk->frame;
    if (walk->row == &walk->derived_row && !frame->is_interrupted && arch->record_ends_frame &&
        st_register_is_known(&frame->registers, arch->fp)) {
        uint64_t record = frame->registers.values[arch->fp] + (uint64_t)arch->record_offset;
        walk->frameless_lead += record + (uint64_t)2 * arch->word_size == frame->cfa ? -1 : 1;
    }
}

/* Where frames keep their records, such a saved frame pointer is only what an earlier call left. */
static bool skips_callers(struct st_walk *walk, const struct frame_record *record)
{
    const struct st_code_range *code = st_walk_find_code(walk, st_frame_lookup_pc(&walk->frame));
    return walk->target->generates_frameless && code && !code->module &&
           is_outer_record(walk, record);
}

/* Generated code and assembly may be entered in ways that their instructions do not show. */
/* A thread that has not run yet stands where its parent's `clone` returns, with a result of 0. */
static bool has_just_begun(struct st_walk *walk)
{
    const struct st_arch *arch = walk->target->arch;
    const struct st_linux_abi *abi = st_linux_abi_of(arch);
    const struct st_registers *registers = &walk->frame.registers;
    uint8_t code[sizeof abi->system_call];
    return abi && abi->system_call_size && walk->frame.found_by == ST_BY_REGISTERS &&
           st_register_is_known(registers, arch->result) && registers->values[arch->result] == 0 &&
           st_walk_read_code(walk, registers->pc - abi->system_call_size, code,
                             abi->system_call_size) &&
           memcmp(code, abi->system_call, abi->system_call_size) == 0;
}

bool st_step_by_code(struct st_walk *walk)
{
    struct frame_record found = {0};
    bool is_read = st_walk_peek_return(walk, &found.return_addr);

    /* musl's start code jumps on with a link register of 0. */
    if (is_read && found.return_addr == 0 && is_top_of_first_stack(walk, walk->frame.cfa)) {
        return st_walk_stop(walk, ST_STOP_OUTERMOST, 0);
    }
    if (!is_read || (!walk->frame.is_interrupted && walk->row != &walk->derived_row) ||
        may_be_return_address(walk, found.return_addr)) {
        count_frameless(walk);
        return st_step_by_rules(walk);
    }
    if (walk->row->may_start_thread || has_just_begun(walk)) {
        return st_walk_stop(walk, ST_STOP_OUTERMOST, 0);
    }
    bool has_record =
        !read_record(walk, &found) && is_believable(walk, &found) && !skips_callers(walk, &found);
    return has_record ? step_by_record(walk, &found) : st_step_by_rules(walk);
}

bool st_step_without_rules(struct st_walk *walk)
{
    const struct st_frame *frame = &walk->frame;
    uint64_t pc = frame->registers.pc;
    bool is_code = st_walk_find_code(walk, st_frame_lookup_pc(frame)) != NULL;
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

    struct frame_record record = {0};
    enum st_stop_reason failure = read_record(walk, &record);
    if (evidence == IS_CALLER && (failure || record.return_addr != link)) {
        return step_by_entry(walk, link, evidence);
    }
    if (evidence == MAY_BE_CALLER && !walk->target->checks_all_calls) {
        return st_walk_stop(walk, ST_STOP_NO_RULES, 0);
    }
    if (!failure && is_believable(walk, &record) && !skips_callers(walk, &record)) {
        return step_by_record(walk, &record);
    }
    if (!failure || failure == ST_STOP_NO_RULES) {
        failure = walk->has_damaged_rules ? ST_STOP_BAD_RULES : ST_STOP_NO_RULES;
    }
    return st_walk_stop(walk, failure, record.address);
}
