#include "tools/async/guest/program.h"

#include "formats/elf/sections.h"
#include "rust/scopes.h"

#define PIECE 1024
#define MOST_COMPARED ST_MIB
#define MOST_SAMPLES 64

static bool read_parts(struct st_guest_program *program, struct st_error *err)
{
    struct st_elf *elf = program->module->elf;
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        bool is_code = section->flags & SHF_EXECINSTR;
        if (!(section->flags & SHF_ALLOC) || ((section->flags & SHF_WRITE) && !is_code) ||
            (section->type != SHT_PROGBITS && section->type != SHT_NOTE) || section->size == 0) {
            continue;
        }
        struct st_lazy_section *blob = st_elf_lazy_section(elf, section, err);
        if (!blob) {
            return st_fail_in(err, "%s", program->given.path);
        }
        struct st_cursor in = st_lazy_section_block(blob, 0, blob->size);
        struct st_constant_section part = {section->elf_addr + program->given.bias,
                                           st_cursor_left(&in), in.at, is_code};
        if (part.size && !st_vec_push(&program->parts, part)) {
            return st_fail_memory(err);
        }
    }
    return program->parts.count ||
           st_fail(err, "%s: has no code; name the program itself, and not its debug file",
                   program->given.path);
}

bool st_guest_program_open(struct st_guest_program *program, const struct st_session_program *given,
                           const struct st_settings *settings, struct st_error *err)
{
    program->given = *given;
    program->file = st_file_open(given->path, settings->map_files, err);
    program->module = program->file ? st_module_open_unindexed(program->file, settings, err) : NULL;
    if (!program->module) {
        return false;
    }
    if (!program->module->elf) {
        return st_fail(err, "%s: not an ELF file", given->path);
    }
    return read_parts(program, err);
}

void st_guest_program_close(struct st_guest_program *program)
{
    st_plan_close(program->plan);
    st_functions_close(program->functions);
    st_rust_index_close(program->catalog);
    st_module_close(program->module);
    st_file_close(program->file);
    st_vec_free(&program->parts);
    st_vec_free(&program->signatures);
}

static const struct st_constant_section *part_at(const struct st_guest_program *program,
                                                 uint64_t runtime_addr)
{
    ST_VEC_EACH (part, &program->parts) {
        if (runtime_addr - part->start < part->size) {
            return part;
        }
    }
    return NULL;
}

bool st_guest_program_has_code(const struct st_guest_program *program, uint64_t runtime_addr)
{
    const struct st_constant_section *part = part_at(program, runtime_addr);
    return part && part->is_code;
}

struct st_address_range st_guest_program_function_at(const struct st_guest_program *program,
                                                     uint64_t runtime_addr)
{
    uint64_t bias = program->given.bias;
    struct st_rust_scope site = program->catalog
                                    ? st_rust_scope_at(program->catalog, runtime_addr - bias)
                                    : (struct st_rust_scope){0};
    return site.call_count ? (struct st_address_range){site.code.start + bias, site.code.end + bias}
                           : (struct st_address_range){0};
}

struct st_slice st_guest_program_bytes(const struct st_guest_program *program,
                                       uint64_t runtime_addr, size_t most)
{
    const struct st_constant_section *part = part_at(program, runtime_addr);
    if (!part) {
        return (struct st_slice){"", 0};
    }
    uint64_t offset = runtime_addr - part->start;
    size_t size = st_min(st_min(most, part->size - offset), ST_RV_PAGE - runtime_addr % ST_RV_PAGE);
    return (struct st_slice){(const char *)part->bytes + offset, size};
}

bool st_guest_programs_overlap(const struct st_guest_program *a, const struct st_guest_program *b)
{
    ST_VEC_EACH (part, &a->parts) {
        ST_VEC_EACH (other, &b->parts) {
            if (part->start - other->start < other->size ||
                other->start - part->start < part->size) {
                return true;
            }
        }
    }
    return false;
}

static bool differ_at(const struct st_guest_program *a, const struct st_guest_program *b,
                      uint64_t runtime_addr)
{
    struct st_slice ours = st_guest_program_bytes(a, runtime_addr, ST_SIGNATURE_SIZE);
    struct st_slice theirs = st_guest_program_bytes(b, runtime_addr, ST_SIGNATURE_SIZE);
    return memcmp(ours.text, theirs.text, st_min(ours.length, theirs.length)) != 0;
}

static bool sign_against(struct st_guest_program *program, const struct st_guest_program *rival)
{
    ST_VEC_EACH (signature, &program->signatures) {
        if (differ_at(program, rival, *signature)) {
            return true;
        }
    }
    ST_VEC_EACH (part, &program->parts) {
        for (uint64_t at = part->start; at - part->start < part->size;
             at += ST_SIGNATURE_SIZE - at % ST_SIGNATURE_SIZE) {
            if (differ_at(program, rival, at)) {
                return st_vec_push(&program->signatures, at);
            }
        }
    }
    return true;
}

/* If pages come on demand, that of the entry point is the likeliest to be there. */
static uint64_t first_signature(const struct st_guest_program *program)
{
    uint64_t entry = program->module->elf->entry + program->given.bias;
    return part_at(program, entry) ? entry : program->parts.items[0].start;
}

bool st_guest_choose_signatures(struct st_guest_program *programs, size_t count)
{
    bool ok = true;
    for (struct st_guest_program *program = programs; ok && program < programs + count; program++) {
        ok = st_vec_push(&program->signatures, first_signature(program));
        for (const struct st_guest_program *rival = programs; ok && rival < programs + count;
             rival++) {
            ok = rival == program || !st_guest_programs_overlap(program, rival) ||
                 sign_against(program, rival);
        }
    }
    return ok;
}

/* As memory is before it is loaded, and a bus where nothing answers. */
static bool is_blank(const char *bytes, size_t size)
{
    return size == 0 ||
           ((bytes[0] == 0 || bytes[0] == '\xff') && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static enum st_code_match compare_piece(const struct st_guest_program *program,
                                        const struct st_view *view, uint64_t runtime_addr,
                                        size_t most, uint64_t *difference)
{
    char seen[PIECE];
    struct st_slice expected = st_guest_program_bytes(program, runtime_addr, most);
    if (st_view_read(view, runtime_addr, seen, expected.length) != ST_MEMORY_READ ||
        is_blank(seen, expected.length)) {
        return ST_CODE_ABSENT;
    }
    for (size_t i = 0; i < expected.length; i++) {
        if (seen[i] != expected.text[i]) {
            *difference = runtime_addr + i;
            return ST_CODE_DIFFERENT;
        }
    }
    return ST_CODE_SAME;
}

enum st_code_match st_guest_program_compare(const struct st_guest_program *program,
                                            const struct st_view *view, uint64_t *difference)
{
    if (program->has_difference &&
        compare_piece(program, view, program->difference, ST_SIGNATURE_SIZE, difference) ==
            ST_CODE_DIFFERENT) {
        return ST_CODE_DIFFERENT;
    }
    uint64_t total = 0;
    ST_VEC_EACH (part, &program->parts) {
        total += part->size;
    }
    uint64_t stride = (total / MOST_COMPARED + 1) * PIECE;

    enum st_code_match result = ST_CODE_ABSENT;
    ST_VEC_EACH (part, &program->parts) {
        for (uint64_t at = part->start; at - part->start < part->size; at += stride - at % PIECE) {
            enum st_code_match piece =
                compare_piece(program, view, at, PIECE - at % PIECE, difference);
            if (piece == ST_CODE_DIFFERENT) {
                return piece;
            }
            result = piece == ST_CODE_SAME && part->is_code ? piece : result;
        }
    }
    /* A stride may have passed over what tells two programs apart. */
    *difference = program->signatures.items[0];
    return stride > PIECE && st_guest_program_compare_signatures(program, view) == ST_CODE_DIFFERENT
               ? ST_CODE_DIFFERENT
               : result;
}

enum st_code_match st_guest_program_compare_signatures(const struct st_guest_program *program,
                                                       const struct st_view *view)
{
    enum st_code_match result = ST_CODE_ABSENT;
    ST_VEC_EACH (signature, &program->signatures) {
        uint64_t difference;
        enum st_code_match piece =
            compare_piece(program, view, *signature, ST_SIGNATURE_SIZE, &difference);
        if (piece == ST_CODE_DIFFERENT) {
            return piece;
        }
        result = piece == ST_CODE_SAME ? piece : result;
    }
    return result;
}

bool st_guest_program_is_mapped(const struct st_guest_program *program, const struct st_view *view)
{
    struct st_rv_mapping mapping;
    bool is_mapped = st_view_translate(view, program->signatures.items[0], &mapping);
    ST_VEC_EACH (part, &program->parts) {
        uint64_t stride = st_max(part->size / MOST_SAMPLES, ST_RV_PAGE);
        for (uint64_t at = 0; part->is_code && at < part->size && !is_mapped; at += stride) {
            is_mapped = st_view_translate(view, part->start + at, &mapping);
        }
    }
    return is_mapped;
}
