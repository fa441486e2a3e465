/* An ELF file's headers, in one form for both classes and byte orders: the gABI, chapter 4. */
#pragma once

#include <elf.h>

#include "io/lazy_section.h"

#define ST_MAX_BUILD_ID 64

struct st_arch;

struct st_build_id {
    uint8_t size; /* 0 if there is none */
    uint8_t bytes[ST_MAX_BUILD_ID];
};

struct st_elf_section {
    const char *name;
    uint32_t type;
    uint32_t link;
    uint32_t info;
    uint64_t flags;
    uint64_t elf_addr; /* in an object file, made up so that no two sections overlap */
    uint64_t file_offset;
    uint64_t size;
    struct st_lazy_section *content; /* private to formats/elf/sections.c */
};

struct st_elf_segment {
    uint32_t type;
    uint32_t flags;
    uint64_t elf_addr;
    uint64_t file_offset;
    uint64_t file_size;
    uint64_t memory_size;
    uint64_t alignment;
};

struct st_elf {
    const struct st_file *file;
    struct st_arena *arena;
    bool is_64;
    bool big_endian;
    uint16_t type;
    uint16_t machine;
    const struct st_arch *arch; /* st_arch_find of `machine` and the class; never NULL */
    uint32_t flags;
    uint64_t entry;
    struct st_build_id build_id;
    size_t section_count;
    struct st_elf_section *sections;
    size_t segment_count;
    struct st_elf_segment *segments;
    pthread_mutex_t lock; /* guards the sections' contents */
};

bool st_elf_has_magic(const uint8_t *bytes, size_t size);

/* Reads the headers. The file and the arena must outlive the result. Errors name the file. */
struct st_elf *st_elf_open(const struct st_file *file, struct st_arena *arena,
                           struct st_error *err);
void st_elf_close(struct st_elf *elf);

/* Where the file header says that a table of headers is. */
struct st_elf_table {
    uint64_t offset;
    uint64_t count;
    uint16_t entry_size;
};

struct st_elf_tables {
    struct st_elf_table segments;
    struct st_elf_table sections;
    uint32_t names_index;
};

/* For headers that are in no file. The first fills the fields of *elf that the file header has. */
bool st_elf_read_header(struct st_elf *elf, struct st_elf_tables *tables, const uint8_t *bytes,
                        size_t size, struct st_error *err);
void st_elf_read_segment(const struct st_elf *elf, struct st_cursor *in,
                         struct st_elf_segment *segment);

ST_INLINE size_t st_elf_segment_header_size(const struct st_elf *elf)
{
    return elf->is_64 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
}

/* The first section of this name or type, or NULL. */
const struct st_elf_section *st_elf_section_named(const struct st_elf *elf, const char *name);
const struct st_elf_section *st_elf_section_of_type(const struct st_elf *elf, uint32_t type);

/* A separate debug file has the addresses of the program's segments but not their bytes. */
bool st_elf_has_code(const struct st_elf *elf);

/* Whether it is dynamically linked, and no library. */
bool st_elf_is_dynamic_program(const struct st_elf *elf);

/* The only two conversions between file offsets and ELF addresses. Both go through PT_LOAD. */
bool st_elf_addr_of_offset(const struct st_elf *elf, uint64_t file_offset, uint64_t *elf_addr);
bool st_elf_offset_of_addr(const struct st_elf *elf, uint64_t elf_addr, uint64_t *file_offset);

ST_INLINE unsigned st_elf_word_size(const struct st_elf *elf)
{
    return elf->is_64 ? 8 : 4;
}

/* The file's machine if we can unwind it, in the file's class and byte order; else NULL. */
const struct st_arch *st_arch_of_elf(const struct st_elf *elf);

/* Reads a field that has 4 bytes in ELF32 and 8 in ELF64. */
ST_INLINE uint64_t st_elf_read_word(const struct st_elf *elf, struct st_cursor *in)
{
    return st_read_sized(in, st_elf_word_size(elf));
}
