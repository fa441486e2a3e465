/* An ELF file that is opened by its path for a brief look, with no module around it. */
#pragma once

#include "formats/elf/elf.h"

/* It must not move while it is open. */
struct st_standalone_elf {
    struct st_arena arena;
    struct st_file *file;
    struct st_elf *elf;
};

/* Returns opened->elf, or NULL. Close it after a failure too. Errors name the file. */
ST_INLINE struct st_elf *st_standalone_elf_open(struct st_standalone_elf *opened, const char *path,
                                                struct st_error *err)
{
    st_arena_init(&opened->arena);
    opened->file = st_file_open(path, false, err);
    opened->elf = opened->file ? st_elf_open(opened->file, &opened->arena, err) : NULL;
    return opened->elf;
}

ST_INLINE void st_standalone_elf_close(struct st_standalone_elf *opened)
{
    st_elf_close(opened->elf);
    st_file_close(opened->file);
    st_arena_free(&opened->arena);
}
