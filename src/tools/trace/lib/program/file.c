/* The code of one ELF file. */
#include "tools/trace/lib/program/file.h"

#include "arch/riscv/encoding.h"

/* A linker script may give a segment no flags, and a machine with no loader does not ask. */
static bool is_code(const struct st_elf *elf, const struct st_elf_segment *segment,
                    uint64_t elf_addr)
{
    bool found = segment->flags & PF_X;
    for (size_t i = 0; !found && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        found = (section->flags & SHF_EXECINSTR) && elf_addr - section->elf_addr < section->size;
    }
    return found;
}

const struct st_elf_segment *st_file_code_at(const struct st_trace_file *file, uint64_t pc)
{
    uint64_t elf_addr = pc - file->bias;
    for (size_t i = 0; file->elf && i < file->elf->segment_count; i++) {
        const struct st_elf_segment *segment = &file->elf->segments[i];
        if (segment->type == PT_LOAD && elf_addr - segment->elf_addr < segment->file_size &&
            is_code(file->elf, segment, elf_addr)) {
            return segment;
        }
    }
    return NULL;
}

bool st_file_bits_at(const struct st_trace_file *file, uint64_t pc, uint32_t *bits)
{
    const struct st_elf_segment *segment = st_file_code_at(file, pc);
    if (!segment) {
        return false;
    }

    uint64_t distance = pc - file->bias - segment->elf_addr;
    uint64_t size = st_min(4, segment->file_size - distance);
    uint8_t bytes[4] = {0};
    struct st_error ignored;
    if (!st_fits(segment->file_offset + distance, size, file->elf->file->size) ||
        !st_file_read(file->elf->file, segment->file_offset + distance, bytes, size, &ignored)) {
        return false;
    }
    *bits = st_rv_trim(st_load32(bytes, false));
    return st_rv_size(*bits) <= size;
}
