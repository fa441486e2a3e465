/* The files of a program: opening them, and placing those that a trace file names. */
#include "tools/trace/lib/program/program.h"

#include <unistd.h>

#include "arch/arch.h"
#include "base/scan.h"
#include "formats/elf/notes.h"
#include "formats/elf/sections.h"
#include "symbolize/file_source.h"
#include "tools/trace/lib/program/checksum.h"
#include "tools/trace/lib/program/file.h"

#define MOST_FILES 1024 /* a trace may name no more */

struct st_trace_program *st_trace_program_new(struct symtrail *symbolizer)
{
    struct st_trace_program *program = calloc(1, sizeof *program);
    if (program) {
        program->symbolizer = symbolizer;
        st_arena_init(&program->arena);
    }
    return program;
}

static void close_file(struct st_trace_file *file)
{
    if (file) {
        symtrail_close(file->source);
        st_module_close(file->list);
        st_map_free(&file->validation.tallies);
        st_vec_free(&file->validation.unreported);
        free(file);
    }
}

void st_trace_program_free(struct st_trace_program *program)
{
    if (!program) {
        return;
    }
    ST_VEC_EACH (file, &program->files) {
        close_file(*file);
    }
    st_vec_free(&program->files);
    st_map_free(&program->seen_bits);
    st_vec_free(&program->strays);
    st_map_free(&program->stray_numbers);
    st_arena_free(&program->arena);
    free(program);
}

/* The length of the path in "FILE@ADDR". A file whose own name ends that way is taken whole. */
static size_t split_argument(const char *argument, uint64_t *load_addr)
{
    const char *at = strrchr(argument, '@');
    struct st_slice rest = st_slice_of(at ? at + 1 : NULL);
    bool is_split = at && st_scan_hex(&rest, load_addr) && rest.length == 0;
    return is_split && access(argument, F_OK) != 0 ? (size_t)(at - argument) : strlen(argument);
}

/* A loader maps whole pages, so the address may be the segment's or that of its page. */
static uint64_t bias_of(const struct st_elf *elf, uint64_t load_addr)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        uint64_t first = elf->segments[i].elf_addr;
        if (elf->segments[i].type == PT_LOAD) {
            return load_addr - (load_addr % ST_TRACE_PAGE ? first : first - first % ST_TRACE_PAGE);
        }
    }
    return load_addr;
}

static struct st_trace_file *new_file(struct st_trace_program *program, struct st_slice path,
                                      struct st_error *err)
{
    struct st_trace_file *file = calloc(1, sizeof *file);
    if (!file || !(file->path = st_text_new(&program->arena, path))) {
        free(file);
        st_fail_memory(err);
        return NULL;
    }
    file->validation.check.path = file->path->chars;
    return file;
}

unsigned st_trace_elf_xlen(const struct st_elf *elf, const char *path, struct st_error *err)
{
    if (!elf || !st_arch_is_riscv(elf->arch)) {
        st_fail(err, "%s: this is not a RISC-V ELF file", path);
        return 0;
    }
    return 8U * elf->arch->word_size;
}

static struct st_trace_file *open_elf(struct st_trace_program *program, struct st_slice path,
                                      struct st_error *err)
{
    struct st_trace_file *file = new_file(program, path, err);
    if (file) {
        file->source = st_file_source_open(program->symbolizer, file->path->chars, err);
    }
    struct st_module *module = file && file->source ? st_file_source_module(file->source) : NULL;
    if (!module || !st_trace_elf_xlen(module->elf, file->path->chars, err)) {
        close_file(file);
        return NULL;
    }
    file->elf = module->elf;
    st_build_check_begin(&file->validation.check, module);
    return file;
}

/* Takes the file over, also when it fails. */
static bool add_file(struct st_trace_program *program, struct st_trace_file *file,
                     struct st_error *err)
{
    struct st_module *module = file->list ?: st_file_source_module(file->source);
    if (!st_trace_symbols_init(&file->symbols, module) || !st_vec_push(&program->files, file)) {
        close_file(file);
        return st_fail_memory(err);
    }
    st_trace_symbols_move(&file->symbols, file->bias);
    return true;
}

/* Tag_RISCV_arch has the extensions as text, as in "rv32i2p1_zca1p0_zcmp1p0". */
static bool is_built_for_zcm(struct st_elf *elf)
{
    struct st_cursor in = st_elf_section_content(elf, ".riscv.attributes");
    size_t size = st_min(st_cursor_left(&in), ST_TRACE_PAGE);
    return size > 0 && (memmem(in.at, size, "_zcmp", 5) || memmem(in.at, size, "_zcmt", 5));
}

static bool add_elf(struct st_trace_program *program, struct st_trace_file *file,
                    struct st_error *err)
{
    if (!add_file(program, file, err)) {
        return false;
    }
    program->has_zcm |= is_built_for_zcm(file->elf);
    if (!program->first_elf) {
        program->first_elf = file;
        program->xlen = 8U * file->elf->arch->word_size;
    }
    return true;
}

bool st_trace_program_add_elf(struct st_trace_program *program, const char *argument,
                              struct st_error *err)
{
    uint64_t load_addr = 0;
    size_t length = split_argument(argument, &load_addr);
    struct st_trace_file *file = open_elf(program, (struct st_slice){argument, length}, err);
    if (!file) {
        return false;
    }
    file->bias = argument[length] ? bias_of(file->elf, load_addr) : 0;
    file->may_move = !argument[length] && file->elf->type == ET_DYN;
    file->is_given = true;
    return add_elf(program, file, err);
}

bool st_trace_program_add_symbols(struct st_trace_program *program, const char *path,
                                  struct st_error *err)
{
    unsigned xlen = 0;
    struct st_trace_file *file = new_file(program, st_slice_of(path), err);
    if (!file ||
        !(file->list = st_symbol_list_open(path, &program->symbolizer->settings, &xlen, err))) {
        close_file(file);
        return false;
    }
    program->xlen = program->xlen ?: xlen;
    return add_file(program, file, err);
}

bool st_add_alias(struct st_trace_program *program, const struct st_trace_file *source,
                  uint64_t source_page, uint64_t page)
{
    struct st_error err;
    struct st_trace_file *file = open_elf(program, st_text_slice(source->path), &err);
    if (!file) {
        return true; /* the code only stays unnamed */
    }
    file->bias = source->bias + page - source_page;
    if (!add_file(program, file, &err)) {
        return false;
    }
    file->symbols.is_one_page = true;
    file->symbols.page = page;
    return true;
}

static bool holds(const struct st_trace_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->elf->segment_count; i++) {
        const struct st_elf_segment *segment = &file->elf->segments[i];
        uint64_t lead = segment->elf_addr % ST_TRACE_PAGE;
        if (segment->type == PT_LOAD &&
            address - file->bias - segment->elf_addr + lead < segment->memory_size + lead) {
            return true;
        }
    }
    return false;
}

static enum st_fit fit_of(const struct st_trace_file *file, const struct st_trace_load *load)
{
    struct st_build_check check;
    struct st_error ignored;
    st_build_check_begin_elf(&check, file->elf);
    if (load->fingerprint) {
        st_check_trace_checksum(&check, file->elf, load->fingerprint);
    }
    return st_build_verdict(&check, &ignored);
}

/* Whether a file is meant for the one that the trace names, if perhaps as another build. */
static bool stands_for(const struct st_trace_file *file, const struct st_trace_load *load,
                       const struct st_trace_file *named)
{
    if (!file->elf || file->symbols.is_one_page) {
        return false;
    }
    if (!file->may_move) {
        return holds(file, load->load_addr) &&
               (file->is_given || strcmp(file->path->chars, load->path) == 0);
    }
    return st_slice_equal(st_base_name(st_text_slice(file->path)),
                          st_base_name(st_slice_of(load->path))) ||
           (load->fingerprint ? fit_of(file, load) == ST_FIT_CONFIRMED
                              : named && named->elf->build_id.size &&
                                    st_build_id_equal(&named->elf->build_id, &file->elf->build_id));
}

/* The best of those. Any others may be programs that run at the same address later. */
static struct st_trace_file *find_stand_in(const struct st_trace_program *program,
                                           const struct st_trace_load *load,
                                           const struct st_trace_file *named)
{
    struct st_trace_file *best = NULL;
    ST_VEC_EACH (file, &program->files) {
        if (stands_for(*file, load, named) && (!best || fit_of(*file, load) > fit_of(best, load))) {
            best = *file;
        }
    }
    return best;
}

static void check_against_load(struct st_trace_program *program, struct st_trace_file *file,
                               const struct st_trace_load *load)
{
    struct st_file_validation *validation = &file->validation;
    struct st_error ignored;
    if (load->fingerprint) {
        st_check_trace_checksum(&validation->check, file->elf, load->fingerprint);
        validation->is_proven = st_build_verdict(&validation->check, &ignored) == ST_FIT_CONFIRMED;
    } else if (!file->is_given) {
        validation->ran_by = load->ran_by;
    }
    program->needs_validation = true;
}

void st_trace_program_note_load(struct st_trace_program *program, const struct st_trace_load *load,
                                const struct st_warner *warner)
{
    if (!program || program->files.count >= MOST_FILES) {
        return;
    }
    struct st_error err;
    struct st_trace_file *named = open_elf(program, st_slice_of(load->path), &err);
    struct st_trace_file *given = find_stand_in(program, load, named);
    if (given) {
        check_against_load(program, given, load);
    }
    if (given && given->may_move) {
        given->bias = bias_of(given->elf, load->load_addr);
        given->may_move = false;
        st_trace_symbols_move(&given->symbols, given->bias);
    }

    bool is_needed = !given || (named && given->validation.check.is_refuted && given->is_given &&
                                fit_of(named, load) == ST_FIT_CONFIRMED);
    if (named && is_needed) {
        named->bias = named->elf->type == ET_DYN ? bias_of(named->elf, load->load_addr) : 0;
        check_against_load(program, named, load);
        if (!add_elf(program, named, &err)) {
            st_warn(warner, "%s", err.message);
        }
    } else {
        close_file(named);
    }
}

const char *st_trace_program_file(const struct st_trace_program *program, size_t number,
                                  uint64_t *load_addr)
{
    for (size_t i = 0; program && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        if (file->elf && number-- == 0) {
            *load_addr = file->bias - bias_of(file->elf, 0);
            return file->path->chars;
        }
    }
    return NULL;
}

bool st_trace_program_has_names(const struct st_trace_program *program)
{
    for (size_t i = 0; program && i < program->files.count; i++) {
        if (program->files.items[i]->symbols.code_end > 0) {
            return true;
        }
    }
    return false;
}

unsigned st_trace_program_xlen(const struct st_trace_program *program)
{
    return program ? program->xlen : 0;
}

bool st_trace_program_has_zcm(const struct st_trace_program *program)
{
    return program && program->has_zcm;
}

bool st_trace_program_entry(const struct st_trace_program *program, uint64_t *pc)
{
    if (!program || !program->first_elf) {
        return false;
    }
    *pc = program->first_elf->elf->entry + program->first_elf->bias;
    return true;
}

bool st_trace_program_starts_at(const struct st_trace_program *program, uint64_t pc)
{
    for (size_t i = 0; program && i < program->files.count; i++) {
        const struct st_trace_file *file = program->files.items[i];
        if (file->elf && file->elf->entry + file->bias == pc) {
            return true;
        }
    }
    return false;
}
