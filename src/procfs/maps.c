#include "procfs/maps.h"

#include <sys/sysmacros.h>

#include "base/scan.h"

#define DELETED " (deleted)"

static bool take_permissions(struct st_slice *in, uint32_t *flags)
{
    struct st_slice word = st_scan_word(in);
    if (word.length != 4) {
        return false;
    }
    *flags = (word.text[0] == 'r' ? ST_MAPPING_READ : 0U) |
             (word.text[1] == 'w' ? ST_MAPPING_WRITE : 0U) |
             (word.text[2] == 'x' ? ST_MAPPING_EXECUTE : 0U);
    return true;
}

static bool take_hex(struct st_slice *in, uint64_t *value)
{
    st_scan_blanks(in);
    return st_scan_hex(in, value);
}

void st_mapping_set_path(struct st_mapping *mapping, struct st_slice path)
{
    size_t suffix = strlen(DELETED);
    if (path.length > suffix && st_slice_ends(path, DELETED)) {
        path.length -= suffix;
        mapping->flags |= ST_MAPPING_DELETED;
    }
    mapping->path = path;
}

bool st_parse_mapping(struct st_slice line, struct st_mapping *out)
{
    uint64_t major;
    uint64_t minor;
    *out = (struct st_mapping){0};
    if (!take_hex(&line, &out->start) || !st_scan_literal(&line, "-") ||
        !st_scan_hex(&line, &out->end) || !take_permissions(&line, &out->flags) ||
        !take_hex(&line, &out->file_offset) || !take_hex(&line, &major) ||
        !st_scan_literal(&line, ":") || !st_scan_hex(&line, &minor)) {
        return false;
    }
    st_scan_blanks(&line);
    if (!st_scan_decimal(&line, &out->inode)) {
        return false;
    }
    st_scan_blanks(&line);

    st_mapping_set_path(out, line);
    out->device = makedev((unsigned)major, (unsigned)minor);
    return out->start < out->end;
}

bool st_parse_mappings(struct st_slice text, st_mappings *out, struct st_error *err)
{
    for (size_t number = 1; text.length > 0; number++) {
        struct st_mapping mapping;
        if (!st_parse_mapping(st_scan_until(&text, '\n'), &mapping)) {
            return st_fail(err, "line %zu is not a mapping", number);
        }
        if (!st_vec_push(out, mapping)) {
            return st_fail_memory(err);
        }
    }
    return true;
}

bool st_mapping_has_file(const struct st_mapping *mapping)
{
    /* The kernel's and perf's names for anonymous memory. */
    static const char *const not_files[] = {"[",     "//anon",         "/dev/zero",
                                            "/SYSV", "/anon_hugepage", "anon_inode:"};
    for (size_t i = 0; i < ST_COUNT(not_files); i++) {
        if (st_slice_starts(mapping->path, not_files[i])) {
            return st_mapping_is_vdso(mapping);
        }
    }
    return mapping->path.length > 0 || mapping->build_id.size > 0;
}
