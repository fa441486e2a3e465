#include "formats/elf/notes.h"

#include "base/scan.h"

#define NOTE_HEADER_SIZE 12
#define NOTE_BYTES_SEARCHED 2048 /* linkers put the build id among the first notes */

static void skip_padding(struct st_cursor *in, uint64_t used, uint64_t alignment)
{
    st_skip(in, st_min(st_align_up(used, alignment) - used, st_cursor_left(in)));
}

bool st_note_next(struct st_cursor *in, uint64_t alignment, struct st_note *note)
{
    alignment = alignment == 8 ? 8 : 4;
    uint32_t owner_size = st_read_u32(in);
    uint32_t content_size = st_read_u32(in);
    note->type = st_read_u32(in);

    struct st_cursor owner = st_read_block(in, owner_size);
    note->owner.text = (const char *)owner.at;
    note->owner.length = strnlen(note->owner.text, st_cursor_left(&owner));
    skip_padding(in, NOTE_HEADER_SIZE + (uint64_t)owner_size, alignment);

    note->content = st_read_block(in, content_size);
    skip_padding(in, content_size, alignment);
    return !in->failed;
}

bool st_notes_find_build_id(struct st_cursor notes, uint64_t alignment, struct st_build_id *id)
{
    struct st_note note;
    while (st_note_next(&notes, alignment, &note)) {
        if (note.type == NT_GNU_BUILD_ID && st_slice_is(note.owner, "GNU")) {
            return st_build_id_set(id, note.content.at, st_cursor_left(&note.content));
        }
    }
    return false;
}

static bool search_part(const struct st_elf *elf, uint64_t offset, uint64_t size,
                        uint64_t alignment, struct st_build_id *id)
{
    uint8_t bytes[NOTE_BYTES_SEARCHED + ST_SLACK];
    struct st_error ignored;
    size = st_min(size, NOTE_BYTES_SEARCHED);
    return st_file_read(elf->file, offset, bytes, size, &ignored) &&
           st_notes_find_build_id(st_cursor_over(bytes, size, elf->big_endian), alignment, id);
}

void st_elf_find_build_id(const struct st_elf *elf, struct st_build_id *id)
{
    /* The segments of a separate debug file describe the program, so sections go first. */
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct st_elf_section *section = &elf->sections[i];
        if (section->type == SHT_NOTE &&
            search_part(elf, section->file_offset, section->size, 4, id)) {
            return;
        }
    }

    for (size_t i = 0; elf->type != ET_CORE && i < elf->segment_count; i++) {
        const struct st_elf_segment *segment = &elf->segments[i];
        if (segment->type == PT_NOTE &&
            search_part(elf, segment->file_offset, segment->file_size, segment->alignment, id)) {
            return;
        }
    }
}

bool st_elf_head_build_id(const uint8_t *head, size_t size, struct st_build_id *id)
{
    struct st_elf elf = {0};
    struct st_elf_tables tables;
    struct st_error ignored;
    if (!st_elf_has_magic(head, size) || !st_elf_read_header(&elf, &tables, head, size, &ignored) ||
        elf.type == ET_CORE) {
        return false;
    }

    struct st_cursor headers = st_cursor_over(head, size, elf.big_endian);
    st_skip(&headers, tables.segments.offset);
    for (size_t i = 0; i < tables.segments.count && !headers.failed; i++) {
        struct st_elf_segment notes;
        st_elf_read_segment(&elf, &headers, &notes);
        size_t start = st_min(notes.file_offset, size);
        struct st_cursor in =
            st_cursor_over(head + start, st_min(notes.file_size, size - start), elf.big_endian);
        if (notes.type == PT_NOTE && st_notes_find_build_id(in, notes.alignment, id)) {
            return true;
        }
    }
    return false;
}

bool st_build_id_set(struct st_build_id *id, const void *bytes, size_t size)
{
    if (size == 0 || size > ST_MAX_BUILD_ID) {
        return false;
    }
    *id = (struct st_build_id){.size = (uint8_t)size};
    memcpy(id->bytes, bytes, size);
    return true;
}

bool st_build_id_parse(struct st_build_id *id, struct st_slice hex)
{
    uint8_t bytes[ST_MAX_BUILD_ID] = {0};
    if (hex.length % 2 != 0 || hex.length > 2 * sizeof bytes) {
        return false;
    }
    for (size_t i = 0; i < hex.length; i++) {
        if (!st_is_hex_digit(hex.text[i])) {
            return false;
        }
        bytes[i / 2] = (uint8_t)(bytes[i / 2] << 4 | (st_hex_digits[(uint8_t)hex.text[i]] - 1));
    }
    return st_build_id_set(id, bytes, hex.length / 2);
}

bool st_build_id_equal(const struct st_build_id *a, const struct st_build_id *b)
{
    return a->size == b->size && memcmp(a->bytes, b->bytes, a->size) == 0;
}

const char *st_build_id_format(const struct st_build_id *id, char text[ST_BUILD_ID_TEXT_SIZE])
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < id->size; i++) {
        text[2 * i] = digits[id->bytes[i] >> 4];
        text[2 * i + 1] = digits[id->bytes[i] & 0xf];
    }
    text[2 * (size_t)id->size] = '\0';
    return text;
}

/* Linkers make ids of 8, 16 and 20 bytes. */
struct st_build_id st_build_id_unpadded(const uint8_t *padded)
{
    static const uint8_t zeros[20];
    struct st_build_id id = {.size = sizeof zeros};
    for (uint8_t size = 16; size > 0; size -= 8) {
        id.size = memcmp(padded + size, zeros, sizeof zeros - size) == 0 ? size : id.size;
    }
    memcpy(id.bytes, padded, id.size);
    return id;
}
