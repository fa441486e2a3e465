#include "unwind/space.h"

/* Narrows the range to the code segment that holds an address: one bias fits no more than that. */
static bool narrow_to_segment(struct st_code_range *range, const struct st_elf *elf,
                              uint64_t elf_addr)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && (segment->flags & PF_X) &&
            elf_addr - segment->elf_addr < segment->memory_size) {
            uint64_t start = segment->elf_addr + range->bias;
            uint64_t end = st_min(range->start + range->size, start + segment->memory_size);
            range->start = st_max(range->start, start);
            range->size = end - range->start;
            return true;
        }
    }
    return false;
}

bool st_space_find_code(void *context, uint64_t runtime_addr, struct st_code_range *range)
{
    struct st_location place;
    bool has_module = st_address_space_locate(context, runtime_addr, &place);
    const struct st_vma *vma = &place.vma;
    bool is_executable = vma->flags & ST_MAPPING_EXECUTE;
    bool is_unknown = vma->has_file && !(vma->flags & (ST_MAPPING_READ | ST_MAPPING_WRITE));
    if (!is_executable && !is_unknown) {
        return false;
    }

    *range = (struct st_code_range){vma->start, vma->end - vma->start};
    if (!has_module) {
        /* The padding around a file's segments is no code. */
        return place.query.reason != SYMTRAIL_OUTSIDE_FILE;
    }
    range->module = place.query.module;
    range->bias = runtime_addr - place.query.elf_addr;
    return !range->module->elf ||
           narrow_to_segment(range, range->module->elf, place.query.elf_addr);
}
