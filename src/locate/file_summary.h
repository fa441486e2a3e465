/* What a search needs to know of a file, from its headers alone. */
#pragma once

#include "formats/elf/elf.h"

/* How many bytes tell a file's format. A text file may have a title on top. */
#define ST_FORMAT_MAGIC_SIZE 1024

struct st_file_summary {
    struct st_build_id id; /* of a supplement without a build id, its checksum */
    uint64_t text_addr;    /* of the section .text */
    uint64_t text_size;
    bool has_dwarf;
    bool has_symbols; /* a full table, and not just the exports */
    bool has_content; /* the code itself, which a separate debug file lacks */
    bool is_package;
    bool is_symbol_file; /* an index, GSYM or Breakpad; then only the id is known */
    bool is_supplement;  /* by its own .debug_sup */
};

/* It fails, naming the file, for a core, and for what is neither ELF nor a symbol file. */
bool st_summarize_file(const struct st_file *file, struct st_file_summary *summary,
                       struct st_error *err);

/* The id that a summary would have, from one read for most files. False when memory is out. */
bool st_peek_build_id(const char *path, struct st_build_id *id);

/* Whether the file is an index, GSYM or Breakpad file with a build id. */
bool st_symbol_file_build_id(const struct st_file *file, struct st_build_id *id);
