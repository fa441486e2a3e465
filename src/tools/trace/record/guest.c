#include "tools/trace/record/guest.h"

#include "formats/elf/elf.h"

struct opened {
    struct st_arena arena;
    struct st_file *file;
    struct st_elf *elf;
    const struct st_elf_segment *first;
};

static const struct st_elf_segment *segment_of_type(const struct st_elf *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        if (elf->segments[i].type == type) {
            return &elf->segments[i];
        }
    }
    return NULL;
}

/* Close it even after a failure. */
static bool open_program(const char *path, struct opened *opened, struct st_error *err)
{
    st_arena_init(&opened->arena);
    opened->file = st_file_open(path, false, err);
    opened->elf = opened->file ? st_elf_open(opened->file, &opened->arena, err) : NULL;
    if (!opened->elf) {
        return false;
    }
    if (opened->elf->machine != EM_RISCV) {
        return st_fail(err, "%s: this is not a RISC-V ELF file", path);
    }
    opened->first = segment_of_type(opened->elf, PT_LOAD);
    return opened->first || st_fail(err, "%s: it has nothing to load; link it first", path);
}

static void close_program(struct opened *opened)
{
    if (opened->elf) {
        st_elf_close(opened->elf);
    }
    st_file_close(opened->file);
    st_arena_free(&opened->arena);
}

bool st_guest_inspect(const char *path, struct st_guest *guest, struct st_error *err)
{
    struct opened opened;
    bool ok = open_program(path, &opened, err);
    if (ok) {
        const struct st_elf *elf = opened.elf;
        *guest = (struct st_guest){
            .xlen = elf->is_64 ? 64 : 32,
            .entry = elf->entry,
            .load_addr = opened.first->elf_addr,
            .has_tohost = st_elf_section_named(elf, ".tohost") != NULL,
            .is_dynamic = segment_of_type(elf, PT_INTERP) != NULL,
        };
        guest->is_bare = elf->type == ET_EXEC && !guest->is_dynamic && elf->entry >= ST_GUEST_RAM;
    }
    close_program(&opened);
    return ok;
}

bool st_guest_load_address(const char *path, uint64_t pc, uint64_t file_offset, uint64_t *load_addr)
{
    struct opened opened;
    struct st_error ignored;
    uint64_t elf_addr;
    bool ok = open_program(path, &opened, &ignored) &&
              st_elf_addr_of_offset(opened.elf, file_offset, &elf_addr);
    if (ok) {
        *load_addr = pc - elf_addr + opened.first->elf_addr;
    }
    close_program(&opened);
    return ok;
}
