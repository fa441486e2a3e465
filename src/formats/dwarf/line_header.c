#include "formats/dwarf/line_header.h"

#include <inttypes.h>

#define FIRST_READ (8 * ST_KIB)
#define MAX_ENTRY_FORMATS 255

static struct st_value inline_string(struct st_slice string)
{
    return (struct st_value){
        .bytes = (const uint8_t *)string.text,
        .extra = (uint32_t)st_min(string.length, UINT32_MAX),
        .form = DW_FORM_string,
    };
}

bool st_line_header_define_file(struct st_line_header *header, struct st_slice name,
                                struct st_cursor *in)
{
    struct st_line_file file = {.name = inline_string(name)};
    file.directory = (uint32_t)st_min(st_read_uleb(in), UINT32_MAX);
    st_read_uleb(in); /* the time of the last change */
    st_read_uleb(in); /* the size */
    return st_vec_push(&header->files, file);
}

/* Before version 5, both lists count from 1, and directory 0 is that of the compilation. */
static bool read_old_lists(struct st_line_header *header, struct st_cursor *in)
{
    bool ok = st_vec_push(&header->directories, (struct st_value){0}) &&
              st_vec_push(&header->files, (struct st_line_file){0});
    for (struct st_slice name = st_read_string(in); ok && name.length; name = st_read_string(in)) {
        ok = st_vec_push(&header->directories, inline_string(name));
    }
    for (struct st_slice name = st_read_string(in); ok && name.length; name = st_read_string(in)) {
        ok = st_line_header_define_file(header, name, in);
    }
    return ok;
}

/* How the entries of a version 5 list are laid out. */
struct line_entry_format {
    unsigned field_count;
    struct {
        uint64_t content;
        uint64_t form;
    } fields[MAX_ENTRY_FORMATS];
};

/* Returns the number of entries, which is checked against the bytes that are there. */
static uint64_t read_list_format(struct st_cursor *in, struct line_entry_format *format)
{
    format->field_count = st_read_u8(in);
    for (unsigned i = 0; i < format->field_count; i++) {
        format->fields[i].content = st_read_uleb(in);
        format->fields[i].form = st_read_uleb(in);
    }

    uint64_t count = st_read_uleb(in);
    if (count > st_cursor_left(in)) {
        st_cursor_fail(in);
        return 0;
    }
    return count;
}

ST_INLINE struct st_value read_field(struct st_cursor *in, const struct st_form_sizes *sizes,
                                     uint64_t form)
{
    /* A unit of the kernel lists hundreds of files, nearly all in these two forms. */
    if (form == DW_FORM_line_strp) {
        return (struct st_value){.number = st_read_sized(in, sizes->offset_size),
                                 .form = DW_FORM_line_strp};
    }
    if (form == DW_FORM_udata) {
        return (struct st_value){.number = st_read_uleb(in), .form = DW_FORM_udata};
    }
    return st_form_read(in, sizes, form);
}

ST_INLINE struct st_line_file read_entry(struct st_cursor *in,
                                         const struct line_entry_format *format,
                                         const struct st_form_sizes *sizes)
{
    struct st_line_file entry = {0};
    for (unsigned i = 0; i < format->field_count; i++) {
        struct st_value value = read_field(in, sizes, format->fields[i].form);
        if (format->fields[i].content == DW_LNCT_path) {
            entry.name = value;
        } else if (format->fields[i].content == DW_LNCT_directory_index) {
            entry.directory = (uint32_t)st_min(value.number, UINT32_MAX);
        } else if (format->fields[i].content == DW_LNCT_MD5 && value.form == DW_FORM_data16) {
            entry.md5 = value.bytes;
        }
    }
    return entry;
}

static bool read_lists(struct st_line_header *header, struct st_cursor *in,
                       struct st_encoding encoding)
{
    struct st_form_sizes sizes;
    struct line_entry_format format;
    st_form_sizes_init(&sizes, encoding);

    uint64_t count = read_list_format(in, &format);
    if (!st_vec_resize(&header->directories, count)) {
        return false;
    }
    for (uint64_t i = 0; i < count; i++) {
        header->directories.items[i] = read_entry(in, &format, &sizes).name;
    }

    count = read_list_format(in, &format);
    if (!st_vec_resize(&header->files, count)) {
        return false;
    }
    for (uint64_t i = 0; i < count; i++) {
        header->files.items[i] = read_entry(in, &format, &sizes);
    }
    return true;
}

static bool read_fields(struct st_line_header *header, struct st_cursor in, uint8_t offset_size,
                        struct st_error *err)
{
    struct st_encoding encoding = {5, header->unit->encoding.address_size, offset_size};
    header->version = st_read_u16(&in);
    if (header->version < 2 || header->version > 5) {
        return st_fail(err, "unknown version %u", header->version);
    }
    st_skip(&in, header->version >= 5 ? 2 : 0); /* the sizes of an address and of a segment */

    struct st_cursor fields = st_read_block(&in, st_read_sized(&in, offset_size));
    header->program = in;
    header->instruction_size = st_read_u8(&fields);
    header->ops_per_instruction = header->version >= 4 ? st_read_u8(&fields) : 1;
    st_skip(&fields, 1); /* default_is_stmt */
    header->line_base = (int8_t)st_read_u8(&fields);
    header->line_range = st_read_u8(&fields);
    header->opcode_base = st_read_u8(&fields);
    header->operand_counts = fields.at;
    st_skip(&fields, header->opcode_base - 1U);

    if (!(header->version >= 5 ? read_lists(header, &fields, encoding)
                               : read_old_lists(header, &fields))) {
        return st_fail_memory(err);
    }
    if (fields.failed) {
        return st_fail(err, "the header is cut short or has an unknown form");
    }
    return header->line_range != 0 || st_fail(err, "its line_range is 0");
}

bool st_line_header_read(struct st_line_header *header, const struct st_unit *unit,
                         struct st_builder *builder, struct st_error *err)
{
    header->unit = unit;
    header->builder = builder;
    header->offset = unit->line_offset.number;
    header->program = st_cursor_over(unit->bytes.at, 0, false);
    header->directories.count = header->files.count = 0;
    header->unknown_file = 0;
    header->size = header->discarded_end = 0;
    if (!unit->line_offset.form) {
        return true;
    }
    header->root = st_unit_string_ref(unit, &unit->directory, builder);

    /* Threads take units out of order, so a compressed section is kept and not streamed. */
    struct st_lazy_section *section = unit->dwarf->sections[ST_DEBUG_LINE];
    uint64_t offset = header->offset;
    if (offset >= section->size || (st_lazy_section_is_compressed(section) &&
                                    st_lazy_section_block(section, offset, 1).failed)) {
        return st_lazy_section_fail(section, "line table", offset, err);
    }

    struct st_cursor in;
    uint8_t offset_size;
    if (!st_read_buffer_view(&header->buffer, section, offset, st_min(12, section->size - offset),
                             offset + FIRST_READ, &in, err)) {
        return false;
    }
    uint64_t length = st_read_initial_length(&in, &offset_size);
    uint64_t start = offset + st_initial_length_size(offset_size);
    if (in.failed || !st_fits(start, length, section->size)) {
        return st_lazy_section_fail(section, "line table", offset, err);
    }
    header->size = length;
    return st_read_buffer_view(&header->buffer, section, start, length, 0, &in, err) &&
           (read_fields(header, in, offset_size, err) ||
            st_fail_in(err, "%s+0x%" PRIx64, section->name, offset));
}

void st_line_header_free(struct st_line_header *header)
{
    st_vec_free(&header->directories);
    st_vec_free(&header->files);
    st_read_buffer_free(&header->buffer);
}

uint32_t st_line_header_add_files(struct st_line_header *header, uint64_t index)
{
    struct st_line_file *file = index < header->files.count ? &header->files.items[index] : NULL;
    if (!file || !file->name.form) {
        if (!header->unknown_file) {
            header->unknown_file = st_builder_add_file(header->builder, 0, 0, 0);
        }
        return header->unknown_file;
    }

    st_string_ref root = header->root;
    st_string_ref directory = 0;
    if (file->directory < header->directories.count) {
        directory = st_unit_string_ref(header->unit, &header->directories.items[file->directory],
                                       header->builder);
        if (header->version >= 5 && file->directory == 0 && directory) {
            root = 0; /* directory 0 is the compilation's own */
        }
    }
    st_string_ref name = st_unit_string_ref(header->unit, &file->name, header->builder);
    file->number = st_builder_add_file(header->builder, root, directory, name);
    return file->number;
}
