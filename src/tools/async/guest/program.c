#include "tools/async/guest/program.h"

#include "base/must.h"
#include "formats/elf/sections.h"
#include "rust/scopes.h"

#define PIECE 1024
#define MOST_COMPARED ST_MIB
#define MOST_SAMPLES 64

bool st_guest_elf_read(struct st_guest_elf *program, struct st_error *err)
{
    struct st_elf *elf = program->traced->module->elf;
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        bool is_code = section->flags & SHF_EXECINSTR;
        if (!(section->flags & SHF_ALLOC) || ((section->flags & SHF_WRITE) && !is_code) ||
            (section->type != SHT_PROGBITS && section->type != SHT_NOTE) || section->size == 0) {
            continue;
        }
        struct st_lazy_section *content = st_elf_lazy_section(elf, section, err);
        if (!content) {
            return st_fail_in(err, "%s", program->given.path);
        }
        struct st_cursor in = st_lazy_section_block(content, 0, content->size);
        struct st_constant_section constant = {
            .start = section->elf_addr + program->given.bias,
            .size = st_cursor_left(&in),
            .bytes = in.at,
            .is_code = is_code,
        };
        if (constant.size) {
            st_vec_add(&program->sections, constant);
        }
    }
    return program->sections.count ||
           st_fail(err, "%s: has no code; name the program itself, and not its debug file",
                   program->given.path);
}

void st_guest_elf_free(struct st_guest_elf *program)
{
    st_rust_index_close(program->index);
    st_vec_free(&program->sections);
    st_vec_free(&program->signatures);
}

static const struct st_constant_section *section_at(const struct st_guest_elf *program,
                                                    uint64_t runtime_addr)
{
    ST_VEC_EACH (section, &program->sections) {
        if (runtime_addr - section->start < section->size) {
            return section;
        }
    }
    return NULL;
}

bool st_guest_elf_has_code(const struct st_guest_elf *program, uint64_t runtime_addr)
{
    const struct st_constant_section *section = section_at(program, runtime_addr);
    return section && section->is_code;
}

struct st_address_range st_guest_elf_function_at(const struct st_guest_elf *program,
                                                 uint64_t runtime_addr)
{
    uint64_t bias = program->given.bias;
    struct st_rust_scope scope = program->index
                                     ? st_rust_scope_at(program->index, runtime_addr - bias)
                                     : (struct st_rust_scope){0};
    return scope.call_count
               ? (struct st_address_range){scope.code.start + bias, scope.code.end + bias}
               : (struct st_address_range){0};
}

struct st_slice st_guest_elf_bytes(const struct st_guest_elf *program, uint64_t runtime_addr,
                                   size_t most)
{
    const struct st_constant_section *section = section_at(program, runtime_addr);
    if (!section) {
        return (struct st_slice){"", 0};
    }
    uint64_t offset = runtime_addr - section->start;
    size_t size =
        st_min(st_min(most, section->size - offset), ST_GUEST_PAGE - runtime_addr % ST_GUEST_PAGE);
    return (struct st_slice){(const char *)section->bytes + offset, size};
}

enum st_memory_status st_guest_elf_copy(void *program, uint64_t runtime_addr, void *to, size_t size)
{
    struct st_slice bytes = st_guest_elf_bytes(program, runtime_addr, size);
    memcpy(to, bytes.text, bytes.length);
    return bytes.length == size ? ST_MEMORY_READ : ST_MEMORY_UNMAPPED;
}

bool st_guest_elfs_overlap(const struct st_guest_elf *a, const struct st_guest_elf *b)
{
    ST_VEC_EACH (section, &a->sections) {
        ST_VEC_EACH (other, &b->sections) {
            if (section->start - other->start < other->size ||
                other->start - section->start < section->size) {
                return true;
            }
        }
    }
    return false;
}

static bool differ_at(const struct st_guest_elf *a, const struct st_guest_elf *b,
                      uint64_t runtime_addr)
{
    struct st_slice ours = st_guest_elf_bytes(a, runtime_addr, ST_SIGNATURE_SIZE);
    struct st_slice theirs = st_guest_elf_bytes(b, runtime_addr, ST_SIGNATURE_SIZE);
    return memcmp(ours.text, theirs.text, st_min(ours.length, theirs.length)) != 0;
}

/* Adds a signature that tells the two apart, unless it has one. */
static void distinguish(struct st_guest_elf *program, const struct st_guest_elf *other)
{
    ST_VEC_EACH (signature, &program->signatures) {
        if (differ_at(program, other, *signature)) {
            return;
        }
    }
    ST_VEC_EACH (section, &program->sections) {
        for (uint64_t at = section->start; at - section->start < section->size;
             at += ST_SIGNATURE_SIZE - at % ST_SIGNATURE_SIZE) {
            if (differ_at(program, other, at)) {
                st_vec_add(&program->signatures, at);
                return;
            }
        }
    }
}

/* If pages come on demand, that of the entry point is the likeliest to be there. */
static uint64_t first_signature(const struct st_guest_elf *program)
{
    uint64_t entry = program->traced->module->elf->entry + program->given.bias;
    return section_at(program, entry) ? entry : program->sections.items[0].start;
}

void st_guest_choose_signatures(struct st_guest_elf *programs, size_t count)
{
    for (struct st_guest_elf *program = programs; program < programs + count; program++) {
        st_vec_add(&program->signatures, first_signature(program));
        for (const struct st_guest_elf *other = programs; other < programs + count; other++) {
            if (other != program && st_guest_elfs_overlap(program, other)) {
                distinguish(program, other);
            }
        }
    }
}

/* As memory is before it is loaded, and a bus where nothing answers. */
static bool is_blank(const char *bytes, size_t size)
{
    return size == 0 ||
           ((bytes[0] == 0 || bytes[0] == '\xff') && memcmp(bytes, bytes + 1, size - 1) == 0);
}

static enum st_code_match compare_piece(const struct st_guest_elf *program,
                                        const struct st_view *view, uint64_t runtime_addr,
                                        size_t most, uint64_t *difference)
{
    char seen[PIECE];
    struct st_slice expected = st_guest_elf_bytes(program, runtime_addr, most);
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

enum st_code_match st_guest_elf_compare(const struct st_guest_elf *program,
                                        const struct st_view *view, uint64_t *difference)
{
    if (program->has_difference &&
        compare_piece(program, view, program->difference, ST_SIGNATURE_SIZE, difference) ==
            ST_CODE_DIFFERENT) {
        return ST_CODE_DIFFERENT;
    }
    uint64_t total = 0;
    ST_VEC_EACH (section, &program->sections) {
        total += section->size;
    }
    uint64_t stride = (total / MOST_COMPARED + 1) * PIECE;

    enum st_code_match result = ST_CODE_ABSENT;
    ST_VEC_EACH (section, &program->sections) {
        for (uint64_t at = section->start; at - section->start < section->size;
             at += stride - at % PIECE) {
            enum st_code_match piece =
                compare_piece(program, view, at, PIECE - at % PIECE, difference);
            if (piece == ST_CODE_DIFFERENT) {
                return piece;
            }
            result = piece == ST_CODE_SAME && section->is_code ? piece : result;
        }
    }
    /* A stride may have passed over what tells two programs apart. */
    *difference = program->signatures.items[0];
    return stride > PIECE && st_guest_elf_compare_signatures(program, view) == ST_CODE_DIFFERENT
               ? ST_CODE_DIFFERENT
               : result;
}

enum st_code_match st_guest_elf_compare_signatures(const struct st_guest_elf *program,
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

bool st_guest_elf_is_mapped(const struct st_guest_elf *program, const struct st_view *view)
{
    struct st_translation translation;
    bool is_mapped = st_view_translate(view, program->signatures.items[0], &translation);
    ST_VEC_EACH (section, &program->sections) {
        uint64_t stride = st_max(section->size / MOST_SAMPLES, ST_GUEST_PAGE);
        for (uint64_t at = 0; section->is_code && at < section->size && !is_mapped; at += stride) {
            is_mapped = st_view_translate(view, section->start + at, &translation);
        }
    }
    return is_mapped;
}
