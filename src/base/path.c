#include "base/path.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/scan.h"

#define MOST_LINKS 40 /* as in the kernel */

bool st_path_format(struct st_path *path, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(path->text, sizeof path->text, format, args);
    va_end(args);

    bool fits = length >= 0 && (size_t)length < sizeof path->text;
    path->text[fits ? length : 0] = '\0';
    return fits;
}

struct st_slice st_dir_name(struct st_slice path)
{
    size_t length = path.length - st_base_name(path).length;
    return length ? (struct st_slice){path.text, length - 1} : st_slice_of(".");
}

bool st_path_is_under(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

unsigned st_path_shared_tail(struct st_slice a, struct st_slice b)
{
    unsigned count = 0;
    while (a.length && b.length && st_slice_equal(st_base_name(a), st_base_name(b))) {
        size_t taken = st_base_name(a).length + 1;
        a.length -= st_min(a.length, taken);
        b.length -= st_min(b.length, taken);
        count++;
    }
    return count;
}

/* Appends one component to the first `length` bytes of the path, and returns the new length. */
static size_t step_into(struct st_path *path, size_t length, struct st_slice name)
{
    if (length + name.length + 2 > sizeof path->text) {
        return 0;
    }
    path->text[length] = '/';
    *(char *)mempcpy(path->text + length + 1, name.text, name.length) = '\0';
    return length + 1 + name.length;
}

bool st_path_resolve(struct st_path *path, struct st_slice root, const char *inner)
{
    struct st_path pending;
    if (!st_path_format(&pending, "%s", inner) ||
        !st_path_format(path, "%.*s", (int)root.length, root.text)) {
        return false;
    }

    size_t length = root.length;
    unsigned links = 0;
    for (struct st_slice rest = st_slice_of(pending.text); rest.length > 0;) {
        struct st_slice name = st_scan_until(&rest, '/');
        if (st_slice_equal(name, st_slice_of(".."))) {
            length = length > root.length
                         ? st_dir_name((struct st_slice){path->text, length}).length
                         : length;
            continue;
        }
        if (name.length == 0 || st_slice_equal(name, st_slice_of("."))) {
            continue;
        }

        struct st_path target;
        size_t longer = step_into(path, length, name);
        ssize_t size = longer ? readlink(path->text, target.text, sizeof target.text) : 0;
        if (size < 0 && errno == EINVAL) {
            length = longer;
            continue;
        }
        if (size <= 0 || ++links > MOST_LINKS || !step_into(&target, (size_t)size, rest)) {
            return false;
        }
        length = target.text[0] == '/' ? root.length : length;
        pending = target;
        rest = st_slice_of(pending.text);
    }
    path->text[length] = '\0';
    return true;
}

int st_is_folder_member(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}
