#include "formats/elf/links.h"

#include <isa-l/crc.h>

#include "formats/elf/notes.h"
#include "formats/elf/sections.h"

#define CRC_STEP (256 * ST_KIB)

bool st_elf_debug_link(struct st_elf *elf, struct st_debug_link *link)
{
    struct st_cursor in = st_elf_section_content(elf, ".gnu_debuglink");
    struct st_slice name = st_read_string(&in);
    st_skip(&in, st_align_up(name.length + 1, 4) - (name.length + 1));
    link->name = name.text;
    link->crc = st_read_u32(&in);
    return !in.failed && name.length > 0;
}

bool st_debug_link_crc(const struct st_file *file, uint32_t *crc, struct st_error *err)
{
    uint8_t *piece = malloc(CRC_STEP);
    bool ok = piece || st_fail_memory(err);
    *crc = 0;
    for (uint64_t offset = 0; ok && offset < file->size; offset += CRC_STEP) {
        size_t size = st_min(CRC_STEP, file->size - offset);
        ok = st_file_read(file, offset, piece, size, err);
        *crc = ok ? crc32_gzip_refl(*crc, piece, size) : 0;
    }
    free(piece);
    return ok;
}

bool st_elf_supplement_link(struct st_elf *elf, struct st_supplement_link *link)
{
    *link = (struct st_supplement_link){0};
    struct st_cursor in = st_elf_section_content(elf, ".gnu_debugaltlink");
    bool is_standard = in.failed;
    if (is_standard) {
        in = st_elf_section_content(elf, ".debug_sup");
        st_skip(&in, 2); /* the version */
        link->is_own = st_read_u8(&in);
    }

    link->path = st_read_string(&in).text;
    uint64_t size = is_standard ? st_read_uleb(&in) : st_cursor_left(&in);
    struct st_cursor id = st_read_block(&in, size);
    st_build_id_set(&link->id, id.at, st_cursor_left(&id));
    return !in.failed;
}
