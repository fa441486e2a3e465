#include "unwind/source.h"

#include "formats/elf/sections.h"

struct st_lazy_section *st_rule_section(struct st_module *module, struct st_elf *elf,
                                        const struct st_elf_section *section)
{
    struct st_error err;
    struct st_lazy_section *content = section ? st_elf_lazy_section(elf, section, &err) : NULL;
    if (section && !content) {
        st_warn(&module->settings->warner, "%s: %s", elf->file->path, err.message);
    }
    return content && content->size > 0 && content->size <= ST_MAX_CFI_SIZE ? content : NULL;
}

struct st_lazy_section *st_rule_segment(struct st_elf *elf, uint64_t elf_addr)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        uint64_t skipped = elf_addr - segment->elf_addr;
        if (segment->type != PT_LOAD || skipped >= segment->file_size) {
            continue;
        }
        uint64_t size = st_min(segment->file_size - skipped, ST_MAX_CFI_SIZE);
        struct st_lazy_section_origin origin = {elf->file, segment->file_offset + skipped, size,
                                                size};
        struct st_lazy_section *content =
            st_allocated(st_arena_new(elf->arena, struct st_lazy_section, 1));
        if (content) {
            st_lazy_section_init(content, "a segment", &origin, elf->arena);
        }
        return content;
    }
    return NULL;
}
