#include "target/core/build_check.h"

#include <inttypes.h>

#include "target/core/core.h"
#include "unwind/walk.h"

#define PAGE 4096
#define MOST_FRAMES 256

/* A core has a page of code for one of two reasons: it has them all, or this one was patched. */
static bool has_all_code(const struct st_core *core)
{
    uint8_t byte;
    ST_VEC_EACH (mapping, &core->mappings) {
        if (mapping->path.length > 0 && !(mapping->flags & ST_MAPPING_WRITE) &&
            st_core_read(core, mapping->end - 1, &byte, 1) == ST_MEMORY_NOT_SAVED) {
            return false;
        }
    }
    return core->names_files;
}

/* Stripping changes the ELF header, so that is left out. */
static void check_segment(struct st_build_check *check, const struct st_core *core,
                          const struct st_elf_segment *segment, uint64_t bias, uint64_t file_limit)
{
    uint64_t end = st_min(segment->file_offset + segment->file_size, file_limit);
    uint64_t offset = st_max(segment->file_offset, sizeof(Elf64_Ehdr));
    for (size_t size; offset < end && !check->is_refuted; offset += size) {
        uint8_t ours[PAGE];
        uint8_t theirs[PAGE];
        struct st_error ignored;
        uint64_t elf_addr = segment->elf_addr + (offset - segment->file_offset);
        size = st_min(end - offset, PAGE - offset % PAGE);
        if (st_core_read(core, elf_addr + bias, theirs, size) != ST_MEMORY_READ ||
            !st_file_read(check->elf->file, offset, ours, size, &ignored)) {
            return;
        }

        /* Equal code proves a file, which the little in a first page must not. */
        if ((segment->flags & PF_X) && file_limit > PAGE) {
            st_check_code(check, elf_addr, theirs, size);
        } else if (memcmp(ours, theirs, size) != 0) {
            st_check_refute(check, "its page at 0x%" PRIx64 " is not the one in the core",
                            elf_addr - offset % PAGE);
        }
    }
}

void st_check_core_content(struct st_build_check *check, const struct st_core *core, uint64_t bias)
{
    const struct st_elf *elf = check->elf;
    uint64_t file_limit = has_all_code(core) ? UINT64_MAX : PAGE;
    for (size_t i = 0; st_elf_has_code(elf) && i < elf->segment_count; i++) {
        if (elf->segments[i].type == PT_LOAD && !(elf->segments[i].flags & PF_W)) {
            check_segment(check, core, &elf->segments[i], bias, file_limit);
        }
    }
}

void st_check_core_returns(struct st_build_check *check, struct st_target *target,
                           const struct st_thread *thread, const struct st_module *module)
{
    struct st_unwind_target view = st_target_unwind_view(target);
    view.checks_all_calls = false; /* to get past the first return address that follows no call */

    struct st_walk walk;
    st_walk_start(&walk, &view, &thread->registers);
    while (walk.frame_count < MOST_FRAMES && st_walk_next(&walk)) {
        uint64_t pc = walk.frame.registers.pc;
        const struct st_code_range *code = st_walk_find_code(&walk, pc - 1);
        struct st_call call;
        if (st_frame_lookup_pc(&walk.frame) == pc || !code || code->module != module) {
            continue;
        }
        uint64_t elf_addr = pc - code->bias;
        if (!st_walk_call_before(&walk, pc, &call) || call.is_call) {
            st_check_call(check);
        } else if (!walk.stop.reason) {
            st_check_stray(check, elf_addr, true);
        }
    }
    if (check->strays == 1) {
        st_check_call(check); /* one alone, as an overwritten stack has, is no majority */
    }
}
