/* Loading a bare-metal ELF file into RAM. */
#include <elf.h>
#include <errno.h>
#include <string.h>

#include "machine.h"

static bool read_at(FILE *file, size_t offset, void *to, size_t size)
{
    return fseek(file, (long)offset, SEEK_SET) == 0 && fread(to, 1, size, file) == size;
}

/* Returns what is wrong with the file, or NULL. */
static const char *load_segments(struct machine *m, FILE *file, uint32_t *used)
{
    Elf32_Ehdr header;
    if (!read_at(file, 0, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS32 || header.e_machine != EM_RISCV) {
        return "not an RV32 ELF file";
    }
    if (header.e_flags & EF_RISCV_RVC) {
        return "it has compressed instructions; build it with -march=rv32im";
    }

    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf32_Phdr segment;
        if (!read_at(file, header.e_phoff + i * sizeof segment, &segment, sizeof segment)) {
            return "the file is cut short";
        }
        if (segment.p_type != PT_LOAD || segment.p_memsz == 0) {
            continue;
        }
        uint32_t start = segment.p_paddr - RAM_BASE;
        if (start > RAM_SIZE || segment.p_memsz > RAM_SIZE - start ||
            segment.p_filesz > segment.p_memsz) {
            return "a segment lies outside the 128 MiB of RAM at 0x80000000";
        }
        if (!read_at(file, segment.p_offset, m->ram + start, segment.p_filesz)) {
            return "the file is cut short";
        }
        if (segment.p_filesz && start + segment.p_filesz > *used) {
            *used = start + segment.p_filesz;
        }
    }
    m->pc = header.e_entry;
    return *used ? NULL : "it has nothing to load";
}

uint32_t load_program(struct machine *m, const char *path)
{
    uint32_t used = 0;
    FILE *file = fopen(path, "rb");
    const char *problem = file ? load_segments(m, file, &used) : strerror(errno);
    if (file) {
        fclose(file);
    }
    if (problem) {
        fprintf(stderr, "emulator: %s: %s\n", path, problem);
        return 0;
    }
    return used;
}
