/* The directory of a ZIP archive, ZIP64 included (PKWARE's APPNOTE, section 4.3). */
#pragma once

#include "base/cursor.h"
#include "io/file.h"

struct st_zip_member {
    struct st_slice name;
    uint64_t header_offset;
    uint64_t stored_size;
    uint64_t size;
    uint32_t crc;
    uint16_t method;
    bool is_encrypted;
};

struct st_zip {
    ST_VEC(struct st_zip_member) members; /* by header_offset */
    st_bytes directory;                   /* holds their names */
};

bool st_zip_has_magic(const uint8_t *bytes, size_t size);

/* Reads the directory into a zeroed struct. Free that also on failure. */
bool st_zip_read(struct st_zip *zip, const struct st_file *file, struct st_error *err);
void st_zip_free(struct st_zip *zip);

/* Whether the archive holds the member's bytes as they are, so that they can be mapped. */
ST_INLINE bool st_zip_is_stored(const struct st_zip_member *member)
{
    return member->method == 0 && !member->is_encrypted;
}

/* The last member that begins at or before `offset`, or NULL. */
const struct st_zip_member *st_zip_member_before(const struct st_zip *zip, uint64_t offset);

/* Finds where the member's stored_size bytes begin, and checks that they are all there. */
bool st_zip_data_offset(const struct st_file *file, const struct st_zip_member *member,
                        uint64_t *offset, struct st_error *err);

/* Appends what a compressed member inflates to. */
bool st_zip_inflate(const struct st_file *file, const struct st_zip_member *member, st_bytes *out,
                    struct st_error *err);
