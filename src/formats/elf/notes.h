/* ELF notes, and the build id that one of them holds. */
#pragma once

#include "formats/elf/elf.h"

#define ST_BUILD_ID_TEXT_SIZE (2 * ST_MAX_BUILD_ID + 1)

struct st_note {
    struct st_slice owner; /* without its NUL */
    uint32_t type;
    struct st_cursor content;
};

/* Reads the next note of a run whose notes are padded to `alignment`. False at the end. */
bool st_note_next(struct st_cursor *in, uint64_t alignment, struct st_note *note);

/* Looks through a run of notes for NT_GNU_BUILD_ID. */
bool st_notes_find_build_id(struct st_cursor notes, uint64_t alignment, struct st_build_id *id);

/* Looks through the file's notes. Leaves *id as it is if there is none. */
void st_elf_find_build_id(const struct st_elf *elf, struct st_build_id *id);

/* Looks through those notes of an ELF file's segments that lie in its first bytes. */
bool st_elf_head_build_id(const uint8_t *head, size_t size, struct st_build_id *id);

/* False if the size is 0 or above ST_MAX_BUILD_ID. */
bool st_build_id_set(struct st_build_id *id, const void *bytes, size_t size);

/* From the 20 bytes in which BPF and perf pad a shorter id with zeros. */
struct st_build_id st_build_id_unpadded(const uint8_t *padded);

bool st_build_id_parse(struct st_build_id *id, struct st_slice hex);
bool st_build_id_equal(const struct st_build_id *a, const struct st_build_id *b);

/* Writes lower-case hex and returns `text`. */
const char *st_build_id_format(const struct st_build_id *id, char text[ST_BUILD_ID_TEXT_SIZE]);
