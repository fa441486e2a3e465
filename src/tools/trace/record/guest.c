#include "tools/trace/record/guest.h"

#include "formats/elf/standalone.h"
#include "tools/trace/lib/program/program.h"

static const struct st_elf_segment *segment_of_type(const struct st_elf *elf, uint32_t type)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        if (elf->segments[i].type == type) {
            return &elf->segments[i];
        }
    }
    return NULL;
}

/* Returns its first loaded segment, or NULL. Close it after a failure too. */
static const struct st_elf_segment *open_program(struct st_standalone_elf *opened, const char *path,
                                                 struct st_error *err)
{
    if (!st_standalone_elf_open(opened, path, err) || !st_trace_elf_xlen(opened->elf, path, err)) {
        return NULL;
    }
    const struct st_elf_segment *first = segment_of_type(opened->elf, PT_LOAD);
    if (!first) {
        st_fail(err, "%s: it has nothing to load; link it first", path);
    }
    return first;
}

bool st_guest_inspect(const char *path, struct st_guest_program *guest, struct st_error *err)
{
    ST_CLEANUP(st_standalone_elf_close) struct st_standalone_elf opened;
    const struct st_elf_segment *first = open_program(&opened, path, err);
    if (first) {
        const struct st_elf *elf = opened.elf;
        *guest = (struct st_guest_program){
            .xlen = st_trace_elf_xlen(elf, path, err),
            .entry = elf->entry,
            .load_addr = first->elf_addr,
            .has_tohost = st_elf_section_named(elf, ".tohost") != NULL,
            .is_dynamic = segment_of_type(elf, PT_INTERP) != NULL,
        };
        guest->is_bare = elf->type == ET_EXEC && !guest->is_dynamic && elf->entry >= ST_GUEST_RAM;
    }
    return first != NULL;
}

bool st_guest_load_address(const char *path, uint64_t pc, uint64_t file_offset, uint64_t *load_addr)
{
    ST_CLEANUP(st_standalone_elf_close) struct st_standalone_elf opened;
    struct st_error ignored;
    uint64_t elf_addr;
    const struct st_elf_segment *first = open_program(&opened, path, &ignored);
    bool ok = first && st_elf_addr_of_offset(opened.elf, file_offset, &elf_addr);
    if (ok) {
        *load_addr = pc - elf_addr + first->elf_addr;
    }
    return ok;
}
