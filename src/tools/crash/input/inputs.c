#include "tools/crash/input/inputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/must.h"
#include "base/path.h"
#include "io/overwrite.h"

void st_inputs_init(struct st_inputs *inputs)
{
    *inputs = (struct st_inputs){0};
    st_arena_init(&inputs->arena);
}

void st_inputs_free(struct st_inputs *inputs)
{
    st_vec_free(&inputs->list);
    st_arena_free(&inputs->arena);
}

static void add(struct st_inputs *inputs, const char *path, bool is_named, int error)
{
    path = st_arena_string(&inputs->arena, st_slice_of(path));
    st_vec_add(&inputs->list, (struct st_input){path, is_named, error});
}

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void add_folder(struct st_inputs *inputs, const char *folder, unsigned depth);

static void add_entry(struct st_inputs *inputs, const char *folder, const struct dirent *entry,
                      unsigned depth)
{
    struct st_path path;
    const char *slash = st_slice_ends(st_slice_of(folder), "/") ? "" : "/";
    if (!st_path_format(&path, "%s%s%s", folder, slash, entry->d_name)) {
        add(inputs, folder, false, ENAMETOOLONG);
        return;
    }

    struct stat status;
    unsigned type = entry->d_type;
    if (type == DT_UNKNOWN && lstat(path.text, &status) == 0) {
        type = IFTODT(status.st_mode);
    }
    if (type == DT_DIR) {
        add_folder(inputs, path.text, depth + 1);
    } else if (type != DT_LNK || !is_folder(path.text)) {
        add(inputs, path.text, false, 0);
    }
}

static void add_folder(struct st_inputs *inputs, const char *folder, unsigned depth)
{
    if (depth > ST_DEEPEST_INPUT) {
        add(inputs, folder, false, ELOOP);
        return;
    }
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, st_is_folder_member, versionsort);
    if (count < 0) {
        add(inputs, folder, depth == 0, errno);
    }
    for (int i = 0; i < count; i++) {
        add_entry(inputs, folder, entries[i], depth);
        free(entries[i]);
    }
    free((void *)entries);
}

void st_inputs_add(struct st_inputs *inputs, const char *path)
{
    if (strcmp(path, "-") == 0 || !is_folder(path)) {
        add(inputs, path, true, 0);
        return;
    }
    size_t before = inputs->list.count;
    add_folder(inputs, path, 0);
    if (inputs->list.count == before) {
        add(inputs, path, true, ENODATA);
    }
}

static bool open_input(const struct st_input *input, int *fd, struct st_error *err)
{
    if (input->error == ENODATA) {
        return st_fail(err, "the folder has no files");
    }
    if (input->error == ELOOP) {
        return st_fail(err, "folders are nested over %d deep", ST_DEEPEST_INPUT);
    }
    if (input->error) {
        errno = input->error;
        return st_fail_errno(err, "cannot list the folder");
    }

    struct stat status;
    if (!input->is_named && stat(input->path, &status) == 0 && !S_ISREG(status.st_mode)) {
        return st_fail(err, "not a regular file");
    }
    *fd = strcmp(input->path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                        : st_open_input(input->path);
    return *fd >= 0 || st_fail_errno(err, "cannot open");
}

int st_input_open(const struct st_input *input, struct st_error *err)
{
    int fd;
    return open_input(input, &fd, err) ? fd : -1;
}
