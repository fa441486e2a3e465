#include "tools/async/tracing/process_setup.h"

#include <unistd.h>

#include "base/path.h"
#include "base/scan.h"
#include "rust/merged_polls.h"

static bool add(struct st_traced_programs *programs, struct symtrail *symbolizer, const char *path,
                const char *shown_as, struct st_error *err)
{
    struct st_file *file = st_file_open_as(path, shown_as, symbolizer->settings.map_files, err);
    struct st_cached *entry = file ? st_cache_adopt(&symbolizer->cache, file, err) : NULL;
    if (!entry) {
        return false;
    }
    for (size_t i = 0; i < programs->count; i++) {
        const struct stat *other = &programs->entries[i]->file->opened_as;
        if (other->st_dev == entry->file->opened_as.st_dev &&
            other->st_ino == entry->file->opened_as.st_ino) {
            st_cache_release(entry, false); /* its polls would be counted twice */
            return true;
        }
    }
    size_t index = programs->count++;
    programs->entries[index] = entry;
    struct st_module *module = st_cached_module(entry, err);
    return module && (programs->functions[index] = st_functions_read(module, err));
}

/* As execvp would. */
static bool find_command(const char *name, struct st_path *path, struct st_error *err)
{
    const char *folders = getenv("PATH");
    struct st_slice rest = st_slice_of(folders ? folders : "/bin:/usr/bin");
    while (!strchr(name, '/') && rest.length > 0) {
        struct st_slice folder = st_scan_until(&rest, ':');
        struct stat status;
        st_path_format(path, "%.*s%s%s", (int)folder.length, folder.text, folder.length ? "/" : "",
                       name);
        if (access(path->text, X_OK) == 0 && stat(path->text, &status) == 0 &&
            S_ISREG(status.st_mode)) {
            return true;
        }
    }
    st_path_format(path, "%s", name);
    return strchr(name, '/') || st_fail_as(err, ENOENT, "cannot run %s: it is not in PATH", name);
}

static bool add_own(struct st_traced_programs *programs, struct symtrail *symbolizer,
                    const char *command, uint32_t pid, struct st_error *err)
{
    struct st_path path;
    char name[PATH_MAX] = {0};
    if (command && !find_command(command, &path, err)) {
        return false;
    }
    if (!command) {
        st_path_format(&path, "/proc/%u/exe", pid);
    }
    bool is_named = !command && readlink(path.text, name, sizeof name - 1) > 0;
    if (add(programs, symbolizer, path.text, is_named ? name : path.text, err)) {
        return true;
    }
    struct st_error cause = *err;
    return programs->count > 0 && cause.code != ENOMEM &&
           st_fail_as(err, cause.code,
                      "%s. If the Rust code is in another file, name that with --exe",
                      cause.message);
}

/* The holds of --at number `index` get that bit. */
static bool find_holds(struct st_traced_programs *programs, const char *name, size_t index,
                       const struct st_warner *warner, struct st_error *err)
{
    st_u64s entries = {0};
    bool is_complete = true;
    bool has_any = false;
    bool ok = true;
    for (size_t i = 0; ok && i < programs->count; i++) {
        struct st_map *holds = &programs->files[i].holds;
        if (!st_merged_check_unshared(programs->functions[i], name, err)) {
            st_vec_free(&entries);
            return false;
        }
        entries.count = 0;
        st_probes_entries(programs->functions[i], name, &entries, &is_complete);
        ST_VEC_EACH (entry, &entries) {
            ok = ok && st_map_put(holds, *entry, st_map_get(holds, *entry) | 1ULL << index);
        }
        has_any |= entries.count > 0;
    }
    st_vec_free(&entries);
    if (!ok) {
        return st_fail_memory(err);
    }
    if (has_any && !is_complete) {
        st_warn(warner, "%s is also inlined, where it gives no snapshot", name);
    }
    if (!has_any && !is_complete) {
        return st_fail(err, "%s is only inlined or merged, which leaves no place to stop at", name);
    }
    return has_any || st_fail(err, "no function is named '%s'; see `symtrail async list`", name);
}

static bool plan(struct st_traced_programs *programs, const struct st_trace_request *request,
                 const struct st_warner *warner, struct st_error *err)
{
    struct st_plan_options options = {&request->whitelist, request->root, .wants_leaves = true};
    bool has_root = false;
    bool has_probes = false;
    for (size_t i = 0; i < programs->count; i++) {
        struct st_plan *plan = st_plan_open(programs->functions[i], &options, err);
        if (!(programs->files[i].plan = plan)) {
            return false;
        }
        has_root |= plan->has_root;
        has_probes |= plan->probes.count > 0;
    }
    if (request->root && !has_root) {
        return st_fail(err, "no function is named '%s'; see `symtrail async list`", request->root);
    }
    if (!has_probes) {
        st_warn(warner, "no future on the whitelist can be counted; see `symtrail async list`");
    }
    return true;
}

bool st_traced_programs_open(struct st_traced_programs *programs, struct symtrail *symbolizer,
                             const struct st_trace_request *request, const char *command,
                             uint32_t pid, struct st_error *err)
{
    const struct st_warner *warner = &symbolizer->settings.warner;
    bool ok = request->file_count > 0 || add_own(programs, symbolizer, command, pid, err);
    for (size_t i = 0; ok && i < request->file_count; i++) {
        ok = add(programs, symbolizer, request->files[i], request->files[i], err);
    }
    ok = ok &&
         (st_whitelist_check(&request->whitelist, programs->functions, programs->count, warner,
                             err) ||
          request->root) &&
         plan(programs, request, warner, err);
    for (size_t i = 0; ok && i < request->at_count; i++) {
        ok = find_holds(programs, request->at_functions[i], i, warner, err);
    }
    return ok;
}

void st_traced_programs_close(struct st_traced_programs *programs)
{
    for (size_t i = 0; i < programs->count; i++) {
        st_plan_close(programs->files[i].plan);
        st_map_free(&programs->files[i].holds);
        st_functions_close(programs->functions[i]);
        st_cache_release(programs->entries[i], false);
    }
    programs->count = 0;
}
