#include "trace/program.h"

#include <unistd.h>

#include "riscv/size.h"
#include "symbolize/elf_module.h"
#include "symbolize/file_source.h"
#include "trace/program/names.h"

#define LOOKUP_SHARE 4096
#define MOST_IMAGES 1024 /* a trace may name no more */
#define PAGE_SIZE 4096

struct image {
    struct symtrail_source *source;
    struct st_elf *elf;
    struct st_elf *separate; /* its debug file, or NULL */
    const char *path;
    uint64_t bias; /* a trace's address less the ELF address */
    bool may_move;
    size_t part;
};

struct st_trace_program {
    struct symtrail *symbolizer;
    ST_VEC(struct image) images;
    struct st_trace_names names;
    unsigned xlen;
    struct st_arena arena;
};

struct st_trace_program *st_trace_program_new(struct symtrail *symbolizer)
{
    struct st_trace_program *program = calloc(1, sizeof *program);
    if (program) {
        program->symbolizer = symbolizer;
        program->names.demangling = &symbolizer->settings.demangling;
        program->names.arena = &program->arena;
        st_arena_init(&program->arena);
    }
    return program;
}

void st_trace_program_free(struct st_trace_program *program)
{
    if (!program) {
        return;
    }
    ST_VEC_EACH (image, &program->images) {
        symtrail_close(image->source);
    }
    st_vec_free(&program->images);
    st_trace_names_free(&program->names);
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
            return load_addr - (load_addr % PAGE_SIZE ? first : first - first % PAGE_SIZE);
        }
    }
    return load_addr;
}

static bool open_image(struct st_trace_program *program, struct st_slice path, struct image *image,
                       struct st_error *err)
{
    *image = (struct image){.path = st_text_new(&program->arena, path)};
    if (!image->path) {
        return st_fail_memory(err);
    }
    image->source = st_file_source_open(program->symbolizer, image->path, err);
    if (!image->source) {
        return false;
    }

    struct st_module *module = st_file_source_module(image->source);
    const struct st_elf_module *files = module ? st_elf_module_of(module) : NULL;
    if (!files || module->elf->machine != EM_RISCV) {
        symtrail_close(image->source);
        return st_fail(err, "%s: this is not a RISC-V ELF file", image->path);
    }
    image->elf = module->elf;
    image->separate = files->separate;
    return true;
}

/* Takes the image over. */
static bool add_image(struct st_trace_program *program, struct image image, struct st_error *err)
{
    st_draft_symbols drafts = {0};
    image.part = program->names.parts.count;
    bool ok = st_draft_from_elf(image.elf, image.separate, &program->arena, &drafts, err) &&
              st_trace_names_add(&program->names, &drafts, image.bias, err) &&
              (st_vec_push(&program->images, image) || st_fail_memory(err));
    st_vec_free(&drafts);
    if (!ok) {
        symtrail_close(image.source);
    } else if (program->images.count == 1) {
        program->xlen = image.elf->is_64 ? 64 : 32;
    }
    return ok;
}

bool st_trace_program_add_elf(struct st_trace_program *program, const char *argument,
                              struct st_error *err)
{
    uint64_t load_addr = 0;
    size_t length = split_argument(argument, &load_addr);
    struct image image;
    if (!open_image(program, (struct st_slice){argument, length}, &image, err)) {
        return false;
    }
    image.bias = argument[length] ? bias_of(image.elf, load_addr) : 0;
    image.may_move = !argument[length] && image.elf->type == ET_DYN;
    return add_image(program, image, err);
}

static bool holds(const struct image *image, uint64_t address)
{
    for (size_t i = 0; i < image->elf->segment_count; i++) {
        const struct st_elf_segment *segment = &image->elf->segments[i];
        uint64_t lead = segment->elf_addr % PAGE_SIZE;
        if (segment->type == PT_LOAD &&
            address - image->bias - segment->elf_addr + lead < segment->memory_size + lead) {
            return true;
        }
    }
    return false;
}

static bool is_same_file(const struct image *given, const char *path, const struct st_elf *loaded)
{
    const struct st_build_id *id = &given->elf->build_id;
    return (loaded && id->size && loaded->build_id.size == id->size &&
            memcmp(loaded->build_id.bytes, id->bytes, id->size) == 0) ||
           st_slice_equal(st_base_name(st_slice_of(given->path)), st_base_name(st_slice_of(path)));
}

static bool move_image(struct st_trace_program *program, struct image *image, uint64_t load_addr,
                       struct st_error *err)
{
    image->bias = bias_of(image->elf, load_addr);
    image->may_move = false;
    return st_trace_names_move(&program->names, image->part, image->bias, err);
}

void st_trace_program_note_load(struct st_trace_program *program, const char *path,
                                uint64_t load_addr, const struct st_warner *warner)
{
    struct st_error err;
    struct image loaded;
    if (!program || program->images.count >= MOST_IMAGES) {
        return;
    }
    bool is_open = open_image(program, st_slice_of(path), &loaded, &err);

    struct image *given = NULL;
    ST_VEC_EACH (image, &program->images) {
        if (!given && (image->may_move ? is_same_file(image, path, is_open ? loaded.elf : NULL)
                                       : holds(image, load_addr))) {
            given = image;
        }
    }

    bool ok = true;
    if (given) {
        symtrail_close(is_open ? loaded.source : NULL);
        ok = !given->may_move || move_image(program, given, load_addr, &err);
    } else if (is_open) {
        loaded.bias = loaded.elf->type == ET_DYN ? bias_of(loaded.elf, load_addr) : 0;
        ok = add_image(program, loaded, &err);
    }
    if (!ok) {
        st_warn(warner, "%s", err.message);
    }
}

const char *st_trace_program_file(const struct st_trace_program *program, size_t number,
                                  uint64_t *load_addr)
{
    if (!program || number >= program->images.count) {
        return NULL;
    }
    const struct image *image = &program->images.items[number];
    *load_addr = image->bias - bias_of(image->elf, 0);
    return image->path;
}

bool st_trace_program_has_names(const struct st_trace_program *program)
{
    return program && program->names.code.ends.count > 0;
}

bool st_trace_program_add_symbols(struct st_trace_program *program, const char *path,
                                  struct st_error *err)
{
    st_draft_symbols drafts = {0};
    unsigned xlen = 0;
    bool ok = st_draft_from_list(path, &program->symbolizer->settings.warner, &program->arena,
                                 &drafts, &xlen, err) &&
              st_trace_names_add(&program->names, &drafts, 0, err);
    program->xlen = program->xlen ? program->xlen : xlen;
    st_vec_free(&drafts);
    return ok;
}

unsigned st_trace_program_xlen(const struct st_trace_program *program)
{
    return program ? program->xlen : 0;
}

bool st_trace_program_entry(const struct st_trace_program *program, uint64_t *pc)
{
    if (!program || program->images.count == 0) {
        return false;
    }
    *pc = program->images.items->elf->entry + program->images.items->bias;
    return true;
}

const struct st_trace_symbol *st_trace_function_at(const struct st_trace_program *program,
                                                   uint64_t pc)
{
    return program ? st_trace_names_at(&program->names, true, pc) : NULL;
}

const struct st_trace_symbol *st_trace_data_at(const struct st_trace_program *program,
                                               uint64_t address)
{
    return program ? st_trace_names_at(&program->names, false, address) : NULL;
}

const struct st_trace_symbol *st_trace_symbol_named(const struct st_trace_program *program,
                                                    const char *name)
{
    return program ? st_trace_names_find(&program->names, name) : NULL;
}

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

/* The first image that has code at `pc`, and the segment with it. */
static const struct image *image_at(const struct st_trace_program *program, uint64_t pc,
                                    const struct st_elf_segment **found)
{
    for (size_t i = 0; program && i < program->images.count; i++) {
        const struct image *image = &program->images.items[i];
        for (size_t j = 0; j < image->elf->segment_count; j++) {
            const struct st_elf_segment *segment = &image->elf->segments[j];
            if (segment->type == PT_LOAD &&
                pc - image->bias - segment->elf_addr < segment->file_size &&
                is_code(image->elf, segment, pc - image->bias)) {
                *found = segment;
                return image;
            }
        }
    }
    return NULL;
}

const char *st_trace_bits_at(const struct st_trace_program *program, uint64_t pc, uint32_t *bits)
{
    const struct st_elf_segment *segment;
    const struct image *image = image_at(program, pc, &segment);
    if (!image) {
        return NULL;
    }

    uint64_t distance = pc - image->bias - segment->elf_addr;
    uint64_t size = st_min(4, segment->file_size - distance);
    uint8_t bytes[4] = {0};
    struct st_error ignored;
    if (!st_fits(segment->file_offset + distance, size, image->elf->file->size) ||
        !st_file_read(image->elf->file, segment->file_offset + distance, bytes, size, &ignored)) {
        return NULL;
    }
    *bits = st_load32(bytes, false);
    *bits = st_rv_size(*bits) == 4 ? *bits : *bits & 0xffff;
    return st_rv_size(*bits) <= size ? image->path : NULL;
}

/* Looks up the leading pcs that lie in one image, or in none, and returns how many those are. */
static size_t look_up_run(const struct st_trace_program *program, const uint64_t *pcs, size_t count,
                          struct symtrail_result *results)
{
    const struct st_elf_segment *segment;
    const struct image *image = image_at(program, pcs[0], &segment);
    uint64_t elf_addrs[LOOKUP_SHARE];
    size_t run = 0;
    for (; run < st_min(count, LOOKUP_SHARE) && image_at(program, pcs[run], &segment) == image;
         run++) {
        elf_addrs[run] = pcs[run] - (image ? image->bias : 0);
        results[run] = (struct symtrail_result){.reason = SYMTRAIL_OUTSIDE_FILE};
    }
    if (image) {
        symtrail_lookup(image->source, elf_addrs, run, 0, results);
    }
    return run;
}

void st_trace_lookup(struct st_trace_program *program, const uint64_t *pcs, size_t count,
                     struct symtrail_result *results)
{
    for (size_t done = 0; done < count;) {
        done += look_up_run(program, pcs + done, count - done, results + done);
    }
    for (size_t i = 0; i < count; i++) {
        struct symtrail_result *result = &results[i];
        const struct st_trace_symbol *symbol = st_trace_function_at(program, pcs[i]);
        bool is_from_symbol = !result->frame.function || result->frame.function == result->symbol;
        result->symbol = symbol ? symbol->name : NULL;
        result->offset = symbol ? pcs[i] - symbol->start : 0;
        if (is_from_symbol && !result->frame.caller) {
            result->frame.function = result->symbol;
        }
        if (symbol && result->reason == SYMTRAIL_OUTSIDE_FILE) {
            result->reason = SYMTRAIL_NO_DEBUG_DATA;
        }
    }
}
