#include "tools/trace/replay/image.h"

#include "arch/riscv/encoding.h"
#include "tools/trace/lib/program/file.h"

#define MOST_ZEROS (16 * ST_MIB) /* of one segment; what lies past them stays unknown */

static bool is_usable(const struct st_trace_file *file)
{
    return file->elf && !file->validation.is_refused && st_elf_has_code(file->elf);
}

static bool read_file(const struct st_elf *elf, uint64_t file_offset, void *bytes, size_t size)
{
    struct st_error ignored;
    return st_fits(file_offset, size, elf->file->size) &&
           st_file_read(elf->file, file_offset, bytes, size, &ignored);
}

/* p_paddr. Firmware keeps its .data there, in ROM, and copies it when it starts. */
static uint64_t load_address(const struct st_elf *elf, size_t segment)
{
    unsigned word = elf->arch->word_size;
    size_t table_at = elf->is_64 ? offsetof(Elf64_Ehdr, e_phoff) : offsetof(Elf32_Ehdr, e_phoff);
    size_t field_at = elf->is_64 ? segment * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_paddr)
                                 : segment * sizeof(Elf32_Phdr) + offsetof(Elf32_Phdr, p_paddr);
    uint8_t bytes[sizeof(uint64_t)] = {0};
    bool is_read = read_file(elf, table_at, bytes, word) &&
                   read_file(elf, st_load64(bytes, false) + field_at, bytes, word);
    return is_read ? st_load64(bytes, false) : elf->segments[segment].elf_addr;
}

static void load_segment(const struct st_elf *elf, const struct st_elf_segment *segment,
                         uint64_t address, uint64_t most_zeros, struct st_ram *ram)
{
    uint8_t bytes[ST_RV_PAGE];
    for (uint64_t done = 0, part; done < segment->file_size; done += part) {
        part = st_min(segment->file_size - done, sizeof bytes);
        if (!read_file(elf, segment->file_offset + done, bytes, part)) {
            return;
        }
        st_ram_write(ram, address + done, bytes, part);
    }

    uint64_t end = st_min(segment->memory_size, segment->file_size + most_zeros);
    memset(bytes, 0, sizeof bytes);
    for (uint64_t done = segment->file_size; done < end; done += sizeof bytes) {
        st_ram_write(ram, address + done, bytes, st_min(end - done, sizeof bytes));
    }
}

static void load_file(const struct st_trace_file *file, struct st_ram *ram)
{
    const struct st_elf *elf = file->elf;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type != PT_LOAD) {
            continue;
        }

        uint64_t stored_at = load_address(elf, i);
        if (stored_at == segment->elf_addr || !stored_at || file->bias) {
            load_segment(elf, segment, segment->elf_addr + file->bias, MOST_ZEROS, ram);
        } else {
            st_ram_write(ram, segment->elf_addr, NULL, st_min(segment->file_size, elf->file->size));
            load_segment(elf, segment, stored_at, 0, ram);
        }
    }
}

const struct st_trace_file *st_image_executable(const struct st_trace_program *program)
{
    const struct st_trace_file *first = NULL;
    ST_VEC_EACH (file, &program->files) {
        if (is_usable(*file) && st_elf_is_dynamic_program((*file)->elf)) {
            return *file;
        }
        first = first || !is_usable(*file) ? first : *file;
    }
    return first;
}

void st_image_load(const struct st_trace_program *program, uint64_t entry, struct st_ram *ram)
{
    ST_VEC_EACH (each, &program->files) {
        const struct st_trace_file *file = *each;
        if (!is_usable(file) || file->elf->entry + file->bias != entry) {
            continue;
        }

        /* Linux maps a program together with its interpreter. */
        const struct st_trace_file *executable = st_image_executable(program);
        if (executable != file && st_elf_is_dynamic_program(executable->elf) &&
            !executable->may_move) {
            load_file(executable, ram);
        }
        load_file(file, ram);
        return;
    }
}

static const struct st_elf_section *constant_section(const struct st_trace_file *file,
                                                     uint64_t address, size_t size)
{
    /* Of a file that is added again for its trampoline, only that page is at the new address. */
    if (file->symbols.is_one_page && !st_fits(address - file->symbols.page, size, ST_TRACE_PAGE)) {
        return NULL;
    }

    for (size_t i = 0; i < file->elf->section_count; i++) {
        const struct st_elf_section *section = &file->elf->sections[i];
        if ((section->flags & (SHF_ALLOC | SHF_WRITE)) == SHF_ALLOC &&
            section->type != SHT_NOBITS &&
            st_fits(address - file->bias - section->elf_addr, size, section->size)) {
            return section;
        }
    }
    return NULL;
}

bool st_image_read_constant(const struct st_trace_program *program, const struct st_iss *iss,
                            uint64_t address, void *bytes, size_t size)
{
    bool is_read = false;
    bool has_paging = iss->csrs[ST_CSR_SATP].value != 0;
    ST_VEC_EACH (each, &program->files) {
        const struct st_trace_file *file = *each;
        const struct st_elf_section *section =
            is_usable(file) ? constant_section(file, address, size) : NULL;
        if (!section) {
            continue;
        }

        const struct st_file_validation *seen = &file->validation;
        if (is_read || seen->has_foreign || seen->has_rival || seen->is_rewritten ||
            (has_paging && !st_file_code_at(file, iss->pc))) {
            return false;
        }
        uint64_t file_offset = section->file_offset + address - file->bias - section->elf_addr;
        is_read = read_file(file->elf, file_offset, bytes, size);
    }
    return is_read;
}

bool st_image_has_page(const struct st_trace_program *program, uint64_t address)
{
    ST_VEC_EACH (file, &program->files) {
        for (size_t i = 0; is_usable(*file) && i < (*file)->elf->segment_count; i++) {
            const struct st_elf_segment *segment = &(*file)->elf->segments[i];
            uint64_t start = segment->elf_addr + (*file)->bias;
            if (segment->type == PT_LOAD && address + ST_RV_PAGE > start &&
                address < start + segment->memory_size) {
                return true;
            }
        }
    }
    return false;
}
