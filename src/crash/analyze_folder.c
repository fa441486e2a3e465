#include "crash/analyze_folder.h"

#include <fts.h>
#include <time.h>

#include "base/buffer.h"
#include "base/output.h"
#include "base/scan.h"

#define FOLDER_MODE 0750
#define NAME_ATTEMPTS 1000

static bool add_input(st_asys_inputs *inputs, const char *path, size_t name_at,
                      struct st_error *err)
{
    struct st_asys_input input = {strdup(path), name_at};
    if (!input.path || !st_vec_push(inputs, input)) {
        free(input.path);
        return st_fail_memory(err);
    }
    return true;
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static bool list_tree(const struct st_analyze_request *request, char *root, st_asys_inputs *inputs,
                      size_t *unreadable, struct st_error *err)
{
    FTS *tree = fts_open((char *[]){root, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    if (!tree) {
        return st_fail_errno(err, "%s", request->folder);
    }

    bool ok = true;
    size_t name_at = (size_t)(st_base_name(st_slice_of(root)).text - root);
    for (FTSENT *entry; ok && (entry = fts_read(tree));) {
        if (entry->fts_errno) {
            st_error_set_errno(err, entry->fts_errno, "%s", entry->fts_path);
            st_warn(&request->complaints, "%s", err->message);
            ++*unreadable;
        } else if (!S_ISDIR(entry->fts_statp->st_mode) &&
                   st_slice_starts(st_slice_of(entry->fts_name),
                                   st_analyze_mode_names[request->mode])) {
            ok = add_input(inputs, entry->fts_path, name_at, err);
        }
    }
    fts_close(tree);
    return ok;
}

/* Whether `path`, which need not exist yet, is the folder `root` or lies in it. */
static bool lies_in(const char *path, const char *root)
{
    struct st_path existing;
    struct st_path real;
    st_path_format(&existing, "%s", path);
    while (!realpath(existing.text, real.text)) {
        struct st_path parent;
        struct st_slice above = st_dir_name(st_slice_of(existing.text));
        if (above.length >= strlen(existing.text) && strcmp(existing.text, ".") == 0) {
            return false;
        }
        st_path_format(&parent, "%.*s", (int)above.length, above.text);
        existing = parent;
        if (!existing.text[0]) {
            strcpy(existing.text, "/");
        }
    }

    struct st_slice rest = st_slice_of(real.text);
    return st_scan_literal(&rest, root) && (rest.length == 0 || rest.text[0] == '/');
}

static bool list_folder(const struct st_analyze_request *request, st_asys_inputs *inputs,
                        size_t *unreadable, struct st_error *err)
{
    struct st_path root;
    struct stat status;
    if (!realpath(request->folder, root.text) || stat(root.text, &status) != 0) {
        return st_fail_errno(err, "%s", request->folder);
    }
    if (!S_ISDIR(status.st_mode)) {
        return st_fail(err, "%s: not a folder; --file takes one file", request->folder);
    }
    if (lies_in(request->output, root.text)) {
        return st_fail(err, "the output folder %s must not be in %s; set --output", request->output,
                       request->folder);
    }
    return list_tree(request, root.text, inputs, unreadable, err) &&
           (inputs->count > 0 || st_fail(err, "%s: no file's name begins with '%s'",
                                         request->folder, st_analyze_mode_names[request->mode]));
}

bool st_asys_list_inputs(const struct st_analyze_request *request, st_asys_inputs *inputs,
                         size_t *unreadable, struct st_error *err)
{
    if (request->folder) {
        return list_folder(request, inputs, unreadable, err);
    }

    struct stat status;
    struct st_slice name = st_base_name(st_slice_of(request->file));
    const char *mode = st_analyze_mode_names[request->mode];
    if (stat(request->file, &status) != 0) {
        return st_fail_errno(err, "%s", request->file);
    }
    if (!st_slice_starts(name, mode)) {
        return st_fail(err, "%s: its name must begin with '%s'", request->file, mode);
    }
    return add_input(inputs, request->file, (size_t)(name.text - request->file), err);
}

void st_asys_inputs_free(st_asys_inputs *inputs)
{
    ST_VEC_EACH (input, inputs) {
        free(input->path);
    }
    st_vec_free(inputs);
}

/* Makes the folders that the path leads through, from `first` bytes in. */
static bool make_parents(struct st_path *path, size_t first, struct st_error *err)
{
    for (char *slash = strchr(path->text + first, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool ok = mkdir(path->text, FOLDER_MODE) == 0 || errno == EEXIST ||
                  st_fail_errno(err, "%s", path->text);
        *slash = '/';
        if (!ok) {
            return false;
        }
    }
    return true;
}

bool st_asys_make_folder(const struct st_analyze_request *request, struct st_path *folder,
                         struct st_error *err)
{
    for (int attempt = 0; attempt < NAME_ATTEMPTS; attempt++) {
        struct timespec now;
        struct tm local;
        char stamp[32] = "";
        clock_gettime(CLOCK_REALTIME, &now);
        (void)strftime(stamp, sizeof stamp, "%Y%m%d%H%M%S", localtime_r(&now.tv_sec, &local));
        if (!st_path_format(folder, "%s/asys_output_%s%03ld", request->output, stamp,
                            now.tv_nsec / 1000000)) {
            return st_fail_as(err, ENAMETOOLONG, "%s: the path is too long", request->output);
        }
        if (!make_parents(folder, 1, err)) {
            return false;
        }
        if (mkdir(folder->text, FOLDER_MODE) == 0) {
            return true;
        }
        if (errno != EEXIST) {
            break;
        }
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    return st_fail_errno(err, "%s", folder->text);
}

bool st_asys_write(const char *folder, const char *name, struct st_slice content, mode_t mode,
                   struct st_error *err)
{
    struct st_path path;
    struct st_output output;
    if (!st_path_format(&path, "%s/%s", folder, name)) {
        return st_fail_as(err, ENAMETOOLONG, "%s: its result's path is too long", name);
    }
    if (!make_parents(&path, strlen(folder) + 1, err) || !st_output_open(&output, path.text, err)) {
        return false;
    }

    fchmod(output.fd, mode);
    if (!st_write_all(output.fd, content.text, content.length, err)) {
        st_output_discard(&output);
        return st_fail_in(err, "%s", path.text);
    }
    return st_output_finish(&output, err);
}
