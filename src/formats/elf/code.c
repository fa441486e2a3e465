#include "formats/elf/code.h"

#include "arch/arch.h"

#define LONGEST_SCANNED 4096

/* A debug file's segments hold no bytes, or not those of the code, so sections go first. */
static struct st_code_span find_code(const struct st_elf *elf, uint64_t elf_addr)
{
    for (size_t i = 0; elf && elf->type != ET_REL && i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (elf_addr - section->elf_addr < section->size && (section->flags & SHF_EXECINSTR) &&
            section->type == SHT_PROGBITS) {
            return (struct st_code_span){section->elf_addr, section->size, section->file_offset};
        }
    }
    for (size_t i = 0; elf && elf->section_count == 0 && i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_LOAD && (segment->flags & PF_X) &&
            elf_addr - segment->elf_addr < segment->file_size) {
            return (struct st_code_span){segment->elf_addr, segment->file_size,
                                         segment->file_offset};
        }
    }
    return (struct st_code_span){0};
}

ST_INLINE size_t read_in_span(const struct st_elf *elf, struct st_code_span *span,
                              uint64_t elf_addr, void *to, size_t size)
{
    if (elf_addr - span->elf_addr >= span->size) {
        *span = find_code(elf, elf_addr);
    }

    struct st_error ignored;
    uint64_t offset = elf_addr - span->elf_addr;
    size = span->size ? (size_t)st_min((uint64_t)size, span->size - offset) : 0;
    offset += span->file_offset;
    if (elf && elf->file->bytes && st_fits(offset, size, elf->file->size)) {
        memcpy(to, elf->file->bytes + offset, size); /* a system call for each frame would show */
        return size;
    }
    return elf && size && st_file_read(elf->file, offset, to, size, &ignored) ? size : 0;
}

size_t st_elf_read_code(const struct st_elf *elf, uint64_t elf_addr, void *to, size_t size)
{
    return read_in_span(elf, &(struct st_code_span){0}, elf_addr, to, size);
}

enum st_call_kind st_elf_call_in_span(const struct st_elf *elf, struct st_code_span *recent,
                                      uint64_t elf_addr, uint64_t *target)
{
    if (!elf || !elf->arch->call_before || elf->big_endian) {
        return ST_CALL_UNKNOWN;
    }
    uint8_t code[ST_CALL_BYTES];
    elf_addr = st_arch_code_addr(elf->arch, elf_addr);
    if (read_in_span(elf, recent, elf_addr - sizeof code, code, sizeof code) < sizeof code) {
        return ST_CALL_UNKNOWN;
    }

    struct st_call call = elf->arch->call_before(code, elf_addr);
    if (elf->arch->mode_bit) {
        /* Unwinders clear that bit, so the code may be of either instruction set. */
        bool is_call = call.is_call || elf->arch->call_before(code, elf_addr + 1).is_call;
        return is_call ? ST_CALL_INDIRECT : ST_CALL_NONE;
    }
    *target = elf_addr + (uint64_t)call.distance;
    return call.is_direct ? ST_CALL_DIRECT : call.is_call ? ST_CALL_INDIRECT : ST_CALL_NONE;
}

/* The size of the shortest call, or less. */
static unsigned alignment_of(const struct st_elf *elf)
{
    return elf && elf->arch->instruction_alignment ? elf->arch->instruction_alignment : 1;
}

uint64_t st_elf_addr_in_call(const struct st_elf *elf, uint64_t elf_addr)
{
    return (elf ? st_arch_code_addr(elf->arch, elf_addr) : elf_addr) - alignment_of(elf);
}

uint64_t st_elf_addr_after_call(const struct st_elf *elf, uint64_t elf_addr)
{
    uint64_t next = (elf_addr | (alignment_of(elf) - 1)) + 1;
    uint64_t target;

    /* Where instructions have 2 or 4 bytes, some writers go back by the one and some by the other.
     */
    bool went_back_further = alignment_of(elf) == 2 &&
                             st_elf_call_before(elf, next, &target) == ST_CALL_NONE &&
                             st_elf_call_before(elf, next + 2, &target) != ST_CALL_NONE;
    return went_back_further ? next + 2 : next;
}

bool st_elf_may_reach(const struct st_elf *elf, uint64_t start, uint64_t size, uint64_t callee)
{
    uint8_t code[LONGEST_SCANNED + ST_CALL_BYTES] = {0};
    if (size == 0 || size > LONGEST_SCANNED ||
        st_elf_read_code(elf, start, code, (size_t)size) < size) {
        return true;
    }
    return !elf->arch->may_reach || elf->arch->may_reach(code, (size_t)size, callee - start);
}

bool st_elf_is_signal_return(const struct st_elf *elf, uint64_t elf_addr)
{
    if (!elf) {
        return false;
    }
    uint8_t code[ST_MAX_TRAMPOLINE];
    size_t size = st_elf_read_code(elf, st_arch_code_addr(elf->arch, elf_addr), code, sizeof code);
    return st_arch_trampoline(elf->arch, code, size);
}
