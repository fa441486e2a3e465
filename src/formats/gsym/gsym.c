#include "formats/gsym/gsym.h"

#include <inttypes.h>

#include "formats/elf/notes.h"

#define MAGIC 0x4753594d
#define VERSION 1
#define HEADER_SIZE 48
#define UUID_SIZE_AT 7
#define UUID_ROOM 20
#define FILE_ENTRY_SIZE 8

enum info_type {
    INFO_END,
    INFO_LINES,
    INFO_INLINES,
};

enum line_opcode {
    LINE_END,
    LINE_SET_FILE,
    LINE_ADVANCE_ADDRESS,
    LINE_ADVANCE_LINE,
    LINE_FIRST_SPECIAL,
};

struct gsym_header {
    uint8_t offset_size;
    uint64_t base;
    uint32_t count;
};

bool st_gsym_has_magic(const uint8_t *bytes, size_t size)
{
    return size >= 4 && (st_load32(bytes, false) == MAGIC || st_load32(bytes, true) == MAGIC);
}

bool st_gsym_build_id(const uint8_t *bytes, size_t size, struct st_build_id *id)
{
    return size >= HEADER_SIZE && st_gsym_has_magic(bytes, size) &&
           bytes[UUID_SIZE_AT] <= UUID_ROOM &&
           st_build_id_set(id, bytes + HEADER_SIZE - UUID_ROOM, bytes[UUID_SIZE_AT]);
}

/* Fails `in` if the file table has no such entry. */
static uint32_t file_numbered(const struct st_gsym *gsym, struct st_sketch *sketch, uint64_t number,
                              struct st_cursor *in)
{
    struct st_cursor entry = gsym->files;
    st_skip(&entry, st_min(number, UINT32_MAX) * FILE_ENTRY_SIZE);
    uint32_t directory = st_read_u32(&entry);
    uint32_t name = st_read_u32(&entry);
    if (entry.failed) {
        st_cursor_fail(in);
    }
    return st_sketch_file(sketch, directory, name);
}

static void read_lines(const struct st_gsym *gsym, struct st_cursor *in, uint64_t elf_addr,
                       struct st_sketch *sketch)
{
    uint64_t least_step = (uint64_t)st_read_sleb(in);
    uint64_t step_count = (uint64_t)st_read_sleb(in) - least_step + 1;
    uint32_t line = (uint32_t)st_read_uleb(in);
    uint32_t file = file_numbered(gsym, sketch, 1, in);
    if (step_count == 0) {
        st_cursor_fail(in);
        return;
    }

    for (uint8_t opcode; (opcode = st_read_u8(in)) != LINE_END;) {
        if (opcode == LINE_SET_FILE) {
            file = file_numbered(gsym, sketch, st_read_uleb(in), in);
        } else if (opcode == LINE_ADVANCE_LINE) {
            line += (uint32_t)st_read_sleb(in);
        } else if (opcode == LINE_ADVANCE_ADDRESS) {
            elf_addr += st_read_uleb(in);
            st_sketch_line(sketch, elf_addr, file, line);
        } else {
            unsigned special = opcode - (unsigned)LINE_FIRST_SPECIAL;
            line += (uint32_t)(least_step + special % step_count);
            elf_addr += special / step_count;
            st_sketch_line(sketch, elf_addr, file, line);
        }
    }
}

/*
 * A tree in prefix order. Its root is the function itself, and no ranges end a list of children.
 * False if it is too deep.
 */
static bool read_inlines(const struct st_gsym *gsym, struct st_cursor *in, uint64_t elf_addr,
                         struct st_sketch *sketch)
{
    struct gsym_inline_level {
        uint64_t base; /* a node's ranges count from its parent's first address */
        uint32_t scope;
    } levels[ST_FUNCTION_LIST_MAX_DEPTH + 2];
    levels[0] = (struct gsym_inline_level){elf_addr, 0};
    size_t depth = 0;
    do {
        uint64_t count = st_read_uleb(in);
        if (count == 0) {
            depth -= depth > 0;
            continue;
        }
        struct st_cursor ranges = *in;
        for (uint64_t i = 0; i < count && !in->failed; i++) {
            st_read_uleb(in);
            st_read_uleb(in);
        }

        bool has_children = st_read_u8(in);
        uint32_t name = st_read_u32(in);
        uint32_t file = file_numbered(gsym, sketch, st_read_uleb(in), in);
        uint32_t line = (uint32_t)st_read_uleb(in);
        if (in->failed || depth > ST_FUNCTION_LIST_MAX_DEPTH) {
            return depth <= ST_FUNCTION_LIST_MAX_DEPTH;
        }

        struct gsym_inline_level *own = &levels[depth + 1];
        own->scope =
            depth ? st_sketch_call(sketch, levels[depth].scope, name, file, line) : sketch->scope;
        for (uint64_t i = 0; i < count; i++) {
            uint64_t start = levels[depth].base + st_read_uleb(&ranges);
            own->base = i == 0 ? start : own->base;
            st_sketch_range(sketch, own->scope, start, st_read_uleb(&ranges));
        }
        depth += has_children;
    } while (depth > 0);
    return true;
}

static bool describe(const struct st_function_list *function_list,
                     const struct st_listed_function *function, struct st_sketch *sketch,
                     struct st_error *err)
{
    struct st_gsym *gsym = (struct st_gsym *)function_list;
    for (uint64_t at = function->place;;) {
        struct st_cursor head = st_lazy_section_block(&gsym->content, at, 8);
        uint32_t type = st_read_u32(&head);
        uint32_t size = st_read_u32(&head);
        struct st_cursor in = st_lazy_section_block(&gsym->content, at + 8, size);
        if (head.failed || in.failed) {
            return st_lazy_section_fail(&gsym->content, "function", at, err);
        }

        if (type == INFO_END) {
            return true;
        }
        if (type == INFO_LINES) {
            read_lines(gsym, &in, function->elf_addr, sketch);
        } else if (type == INFO_INLINES && !read_inlines(gsym, &in, function->elf_addr, sketch)) {
            return st_fail(err, "at %#" PRIx64 ", inlined calls nest more than %d deep", at,
                           ST_FUNCTION_LIST_MAX_DEPTH);
        }
        if (in.failed) {
            return st_fail(err, "the %s at %#" PRIx64 " are malformed",
                           type == INFO_LINES ? "lines" : "inlined calls", at);
        }
        at += 8 + (uint64_t)size;
    }
}

static bool read_header(struct st_gsym *gsym, const struct st_file *file,
                        struct gsym_header *header, struct st_error *err)
{
    struct st_cursor in = st_lazy_section_block(&gsym->content, 0, HEADER_SIZE);
    in.big_endian = gsym->content.big_endian = st_read_u32(&in) != MAGIC;
    uint16_t version = st_read_u16(&in);
    header->offset_size = st_read_u8(&in);
    uint8_t uuid_size = st_read_u8(&in);
    header->base = st_read_u64(&in);
    header->count = st_read_u32(&in);
    struct st_lazy_section_origin strings = {.file = file, .offset = st_read_u32(&in)};
    strings.size = strings.stored_size = st_read_u32(&in);
    if (in.failed) {
        return st_lazy_section_fail(&gsym->content, "header", 0, err);
    }

    if (version != VERSION) {
        return st_fail(err, "GSYM version %u; only version %u is read", version, VERSION);
    }
    if (header->offset_size > 8 || __builtin_popcount(header->offset_size) != 1 ||
        uuid_size > UUID_ROOM) {
        return st_fail(err, "its GSYM header is malformed");
    }
    if (!st_fits(strings.offset, strings.size, file->size)) {
        return st_fail(err, "truncated: it ends before the end of its strings");
    }
    st_build_id_set(&gsym->build_id, in.at, uuid_size);
    st_lazy_section_init(&gsym->strings, "strings", &strings, gsym->function_list.reader.arena);
    return true;
}

static bool list_functions(struct st_gsym *gsym, const struct gsym_header *header,
                           struct st_error *err)
{
    struct st_lazy_section *content = &gsym->content;
    uint64_t offsets_size = st_align_up((uint64_t)header->count * header->offset_size, 4);
    uint64_t files_at = HEADER_SIZE + offsets_size + (uint64_t)header->count * 4;
    struct st_cursor in = st_lazy_section_block(content, HEADER_SIZE, files_at + 4 - HEADER_SIZE);
    struct st_cursor offsets = st_read_block(&in, offsets_size);
    struct st_cursor places = st_read_block(&in, (uint64_t)header->count * 4);
    gsym->files =
        st_lazy_section_block(content, files_at + 4, (uint64_t)st_read_u32(&in) * FILE_ENTRY_SIZE);
    if (in.failed || gsym->files.failed) {
        return st_lazy_section_fail(content, "table of addresses and files", HEADER_SIZE, err);
    }
    if (!st_vec_resize(&gsym->function_list.functions, header->count)) {
        return st_fail_memory(err);
    }

    ST_VEC_EACH (function, &gsym->function_list.functions) {
        uint32_t at = st_read_u32(&places);
        struct st_cursor info = st_lazy_section_block(content, at, 12);
        function->elf_addr = header->base + st_read_sized(&offsets, header->offset_size);
        function->size = st_read_u32(&info);
        function->name = st_read_u32(&info);
        function->place = st_read_u32(&info) == INFO_END ? 0 : (uint64_t)at + 8;
        if (info.failed) {
            return st_lazy_section_fail(content, "function", at, err);
        }
    }
    return true;
}

static void close_sections(struct st_function_list *function_list)
{
    struct st_gsym *gsym = (struct st_gsym *)function_list;
    st_lazy_section_free(&gsym->content);
    st_lazy_section_free(&gsym->strings);
}

bool st_gsym_read(struct st_gsym *gsym, const struct st_file *file, struct st_error *err)
{
    struct st_lazy_section_origin whole = {
        .file = file, .stored_size = file->size, .size = file->size};
    st_lazy_section_init(&gsym->content, "GSYM", &whole, gsym->function_list.reader.arena);
    gsym->function_list.names = &gsym->strings;
    gsym->function_list.describe = describe;
    gsym->function_list.close = close_sections;

    struct gsym_header header;
    return read_header(gsym, file, &header, err) && list_functions(gsym, &header, err);
}
