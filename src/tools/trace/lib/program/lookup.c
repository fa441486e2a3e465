/* Which file some code came from, and its bits and names there. */
#include "arch/riscv/encoding.h"
#include "tools/trace/lib/program/file.h"

/* A linker script may give a segment no flags, and a machine with no loader does not ask. */
static bool is_code(const struct st_elf *elf, const struct st_elf_segment *segment,
                    uint64_t elf_addr)
{
    bool found = segment->flags & PF_X;
    for (size_t i = 0; !found && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        found = (section->flags & SHF_EXECINSTR) && elf_addr - section->elf_addr < section->size;
    }
    return found;
}

const struct st_elf_segment *st_file_code_at(const struct st_trace_file *file, uint64_t pc)
{
    uint64_t elf_addr = pc - file->bias;
    bool may_have = file->elf && st_trace_symbols_reach(&file->symbols, pc);
    for (size_t i = 0; may_have && i < file->elf->segment_count; i++) {
        const struct st_elf_segment *segment = &file->elf->segments[i];
        if (segment->type == PT_LOAD && elf_addr - segment->elf_addr < segment->file_size &&
            is_code(file->elf, segment, elf_addr)) {
            return segment;
        }
    }
    return NULL;
}

bool st_file_bits_at(const struct st_trace_file *file, uint64_t pc, uint32_t *bits)
{
    const struct st_elf_segment *segment = st_file_code_at(file, pc);
    if (!segment) {
        return false;
    }

    uint64_t distance = pc - file->bias - segment->elf_addr;
    uint64_t size = st_min(4, segment->file_size - distance);
    uint8_t bytes[4] = {0};
    struct st_error ignored;
    if (!st_fits(segment->file_offset + distance, size, file->elf->file->size) ||
        !st_file_read(file->elf->file, segment->file_offset + distance, bytes, size, &ignored)) {
        return false;
    }
    *bits = st_rv_trim(st_load32(bytes, false));
    return st_rv_size(*bits) <= size;
}

uint64_t st_trace_program_mismatch_epoch(const struct st_trace_program *program)
{
    return program ? program->mismatch_epoch : 0;
}

uint32_t st_trace_program_refusals(const struct st_trace_program *program)
{
    return program ? program->refusals : 0;
}

/* Bits that match by chance do not make a function the file's, unless that has run there too. */
static bool is_disowned(const struct st_trace_file *file, uint64_t pc)
{
    return file->validation.is_refused ||
           (!file->validation.is_rewritten && st_file_is_foreign_at(file, pc));
}

struct st_code_owner st_owner_at(const struct st_trace_program *program, struct st_code_owner owner,
                                 uint64_t pc)
{
    if (owner.file && st_file_code_at(owner.file, pc)) {
        owner.kind = owner.file->validation.is_refused ? ST_OWNER_MISMATCHED : owner.kind;
        return owner;
    }

    owner = (struct st_code_owner){0};
    for (size_t i = 0; program && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        bool has_code = st_file_code_at(file, pc);
        if (has_code && !is_disowned(file, pc)) {
            return (struct st_code_owner){file, ST_OWNER_SURE};
        }
        if (!owner.file && (has_code || (file->validation.is_refused &&
                                         st_trace_symbols_at(&file->symbols, true, pc)))) {
            owner = (struct st_code_owner){file, ST_OWNER_MISMATCHED};
        }
    }
    return owner;
}

bool st_file_has_block(const struct st_trace_file *file, const struct st_code *code, uint32_t block)
{
    const struct st_step *last = st_block_last(code, block);
    if (!st_file_code_at(file, last->pc) &&
        !st_file_code_at(file, st_block_first(code, block)->pc)) {
        return false;
    }
    for (const struct st_step *step = st_block_first(code, block); step <= last; step++) {
        uint32_t bits;
        if (step->bits && st_file_bits_at(file, step->pc, &bits) && bits != step->bits) {
            return false;
        }
    }
    return true;
}

static const char *name_in(const struct st_trace_file *file, uint64_t pc)
{
    const struct st_trace_symbol *symbol = st_trace_symbols_at(&file->symbols, true, pc);
    return symbol ? symbol->name->chars : "";
}

static uint32_t line_in(const struct st_trace_file *file, uint64_t pc)
{
    struct symtrail_result result;
    symtrail_lookup(file->source, &(uint64_t){pc - file->bias}, 1, 0, &result);
    return result.frame.line;
}

/* Two files have this very code. One that is known to have run wins over one that has not. */
static struct st_code_owner share(struct st_code_owner first, const struct st_trace_file *other,
                                  uint64_t pc)
{
    const struct st_file_validation *ours = &first.file->validation;
    const struct st_file_validation *theirs = &other->validation;
    if (ours->is_proven != theirs->is_proven && !ours->is_rewritten) {
        return ours->is_proven ? first : (struct st_code_owner){other, ST_OWNER_SURE};
    }
    first.is_ambiguous = true;
    if (strcmp(name_in(first.file, pc), name_in(other, pc)) != 0) {
        first.kind = ST_OWNER_UNSURE;
    } else if (first.kind == ST_OWNER_SURE && line_in(first.file, pc) != line_in(other, pc)) {
        first.kind = ST_OWNER_SHARED;
    }
    return first;
}

struct st_code_owner st_owner_of(const struct st_trace_program *program, const struct st_code *code,
                                 uint32_t block, uint64_t pc)
{
    struct st_code_owner exact = {0};
    struct st_code_owner other = {0};
    for (size_t i = 0; st_trace_program_mismatch_epoch(program) && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        if (!st_file_code_at(file, pc)) {
            continue;
        }
        if (!is_disowned(file, pc) && st_file_has_block(file, code, block)) {
            exact =
                exact.file ? share(exact, file, pc) : (struct st_code_owner){file, ST_OWNER_SURE};
        } else if (!other.file || other.file->validation.is_refused) {
            bool is_patched = !file->validation.is_refused && !file->validation.has_rival &&
                              !st_file_is_foreign_at(file, pc);
            other = (struct st_code_owner){file, is_patched ? ST_OWNER_SURE : ST_OWNER_MISMATCHED};
        }
    }
    return exact.file ? exact : other;
}

const struct st_trace_symbol *st_trace_function_in(const struct st_trace_program *program,
                                                   struct st_code_owner owner, uint64_t pc)
{
    bool has_mismatches = st_trace_program_mismatch_epoch(program);
    if (has_mismatches) {
        owner = st_owner_at(program, owner, pc);
    }
    bool is_foreign = owner.kind == ST_OWNER_MISMATCHED && !owner.file->validation.is_refused;
    if (!program || is_foreign || owner.kind == ST_OWNER_UNSURE) {
        return NULL;
    }

    /* A list of symbols and a debug file have no code to be validated by. */
    ST_VEC_EACH (file, &program->files) {
        const struct st_trace_symbol *symbol = st_trace_symbols_at(&(*file)->symbols, true, pc);
        if (symbol && (!has_mismatches || (!(*file)->validation.is_refused &&
                                           (*file == owner.file || !st_file_code_at(*file, pc))))) {
            return symbol;
        }
    }
    return NULL;
}

/* Where another program has run in a file's place, whose data it is cannot be told. */
static bool names_data(const struct st_file_validation *validation)
{
    bool is_displaced = validation->has_foreign || validation->has_rival;
    return !validation->is_refused &&
           (!is_displaced || (validation->is_proven && !validation->has_rival));
}

const struct st_trace_symbol *st_trace_data_at(const struct st_trace_program *program,
                                               uint64_t address)
{
    for (size_t i = 0; program && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        const struct st_trace_symbol *symbol = st_trace_symbols_at(&file->symbols, false, address);
        if (symbol && names_data(&file->validation)) {
            return symbol;
        }
    }
    return NULL;
}

const struct st_trace_symbol *st_trace_symbol_named(const struct st_trace_program *program,
                                                    const char *name)
{
    const struct st_trace_symbol *symbol = NULL;
    for (size_t i = 0; program && !symbol && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        symbol = file->validation.is_refused ? NULL : st_trace_symbols_named(&file->symbols, name);
    }
    return symbol;
}

const char *st_trace_bits_at(const struct st_trace_program *program, uint64_t pc, uint32_t *bits)
{
    for (size_t i = 0; program && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        if (!file->validation.is_refused && st_file_bits_at(file, pc, bits)) {
            return file->path->chars;
        }
    }
    *bits = 0;
    return NULL;
}

struct symtrail_result st_trace_lookup(const struct st_trace_program *program,
                                       struct st_code_owner owner, uint64_t pc)
{
    owner = st_owner_at(program, owner, pc);
    const struct st_trace_symbol *symbol = st_trace_function_in(program, owner, pc);
    struct symtrail_result result = {.reason =
                                         symbol ? SYMTRAIL_NO_DEBUG_DATA : SYMTRAIL_OUTSIDE_FILE};
    if (owner.kind == ST_OWNER_SURE) {
        symtrail_lookup(owner.file->source, &(uint64_t){pc - owner.file->bias}, 1, 0, &result);
    } else if (owner.kind == ST_OWNER_MISMATCHED && !symbol) {
        result.reason = SYMTRAIL_MODULE_MISMATCHED;
        result.module = owner.file->path->chars;
    }

    bool is_from_symbol = !result.frame.function || result.frame.function == result.symbol;
    result.symbol = symbol ? symbol->name->chars : NULL;
    result.offset = symbol ? pc - symbol->start : 0;
    if (is_from_symbol && !result.frame.caller) {
        result.frame.function = result.symbol;
    }
    return result;
}

bool st_owner_has_rival(struct st_code_owner owner)
{
    return owner.kind == ST_OWNER_SURE && !owner.is_ambiguous && owner.file->validation.has_rival;
}

const char *st_owner_path(struct st_code_owner owner)
{
    return owner.file ? owner.file->path->chars : NULL;
}

void st_put_mismatch(struct st_buffer *out, const char *path)
{
    st_put_char(out, '[');
    st_put_printable(out, st_base_name(st_slice_of(path)));
    st_put(out, " does not match]");
}

void st_json_function(struct st_json *json, const struct st_text *name, bool is_mismatched)
{
    st_json_text(json, "function", name);
    if (is_mismatched) {
        st_json_string(json, "reason", "module_mismatched");
    }
}
