#include "tools/crash/file_names.h"

#include "base/scan.h"
#include "tools/crash/log/pattern.h"

bool st_is_library_name(struct st_slice path)
{
    static const char *const marks[] = {".so", ".ko", ".apk", ".oat", ".odex", ".jar", ".node"};
    struct st_slice name = st_base_name(path);
    for (size_t i = 0; i < ST_COUNT(marks); i++) {
        const char *mark = st_find_last(name, marks[i]);
        struct st_slice rest = mark ? st_slice_from(name, mark + strlen(marks[i])) : name;
        if (mark && (rest.length == 0 || rest.text[0] == '.' || rest.text[0] == '!')) {
            return true;
        }
    }
    return false;
}

bool st_is_libc(const struct st_text *path)
{
    static const char *const names[] = {"libc",     "libc-2*",    "libpthread*",
                                        "ld-musl*", "libuClibc*", NULL};
    return st_is_listed(st_base_name(st_text_slice(path)).text, names);
}

bool st_is_vdso(const struct st_text *path)
{
    struct st_slice name = st_text_slice(path);
    return st_slice_starts(name, "[vdso") || st_slice_starts(name, "linux-vdso") ||
           st_slice_starts(name, "linux-gate");
}
