/* The header of a line program, with its directories and files (DWARF 5, 6.2.4). */
#pragma once

#include "formats/dwarf/unit.h"

struct st_line_file {
    struct st_value name;
    const uint8_t *md5; /* 16 bytes, or NULL */
    uint32_t directory;
    uint32_t number; /* in the builder; 0 until it is first used */
};

/* Working memory that one thread uses for header after header. A zeroed one is ready. */
struct st_line_header {
    const struct st_unit *unit;
    struct st_builder *builder;
    uint64_t offset;
    uint64_t size;
    uint16_t version; /* its own, which may differ from its unit's */
    uint8_t instruction_size;
    uint8_t ops_per_instruction;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    const uint8_t *operand_counts; /* of the standard opcodes, from opcode 1 */
    struct st_cursor program;
    uint64_t discarded_end; /* how far discarded code reaches from 0, once the program has run */

    ST_VEC(struct st_value) directories;
    ST_VEC(struct st_line_file) files; /* by the index that the program and the DIEs use */
    st_string_ref root;
    uint32_t unknown_file;
    struct st_read_buffer buffer;
};

/* Reads the unit's header. A unit without one gets no files and an empty program. */
bool st_line_header_read(struct st_line_header *header, const struct st_unit *unit,
                         struct st_builder *builder, struct st_error *err);
void st_line_header_free(struct st_line_header *header);

/* Appends a file in the form of DWARF 2 to 4. False when memory is out. */
bool st_line_header_define_file(struct st_line_header *header, struct st_slice name,
                                struct st_cursor *in);

uint32_t st_line_header_add_files(struct st_line_header *header, uint64_t index);

/* The builder's number for a file. Only the files that are asked for go into the builder. */
ST_INLINE uint32_t st_line_file_number(struct st_line_header *header, uint64_t index)
{
    if (ST_LIKELY(index < header->files.count && header->files.items[index].number)) {
        return header->files.items[index].number;
    }
    return st_line_header_add_files(header, index);
}
