/*
 * Cargo compiles the crates of a workspace in the workspace's folder, and any other in its own.
 * A unit's DW_AT_comp_dir therefore tells them apart, also after --remap-path-prefix. A crate
 * that is all generic has no unit, so the folder that holds one dependency stands for all in it.
 */
#include "rust/origin.h"

#include "base/scan.h"

/* These are libraries even in their own workspace, or an idle worker would be the user's task. */
static const char *const runtimes[] = {"tokio", "async_task", "async_executor", "embassy_executor",
                                       "futures_util"};

static const char *const standard_crates[] = {"core", "alloc", "std"};

static bool is_among(struct st_slice name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (st_slice_is(name, names[i])) {
            return true;
        }
    }
    return false;
}

static bool is_below(struct st_slice path, struct st_slice folder)
{
    return folder.length > 0 && path.length > folder.length && path.text[folder.length] == '/' &&
           memcmp(path.text, folder.text, folder.length) == 0;
}

static struct st_slice parent_of(struct st_slice path)
{
    const char *slash = path.length ? memrchr(path.text, '/', path.length) : NULL;
    return (struct st_slice){path.text, slash ? (size_t)(slash - path.text) : 0};
}

/* A path that was remapped to a relative one gets the workspace's folder put before it. */
static struct st_slice from_workspace(const struct st_rust_index *index, struct st_slice path)
{
    if (index && is_below(path, index->workspace)) {
        st_scan_drop(&path, index->workspace.length + 1);
    }
    while (st_scan_literal(&path, "./")) {
    }
    return path;
}

/* As in "tokio-1.47.1". */
static bool has_version(struct st_slice folder)
{
    uint64_t number;
    for (st_scan_until(&folder, '-'); folder.length > 0; st_scan_until(&folder, '-')) {
        struct st_slice rest = folder;
        if (st_scan_decimal(&rest, &number) && st_scan_literal(&rest, ".") &&
            st_scan_decimal(&rest, &number) && st_scan_literal(&rest, ".")) {
            return true;
        }
    }
    return false;
}

/* Whether the names of its folders alone say so. Below a crate's "src", they name its modules. */
static bool is_in_store(struct st_slice path)
{
    if (st_slice_starts(path, "/rustc/") || st_slice_starts(path, "/rust/deps/")) {
        return true;
    }
    for (bool is_in_crate = false; path.length > 0;) {
        if (st_slice_starts(path, "registry/src/") || st_slice_starts(path, "git/checkouts/") ||
            st_slice_starts(path, "lib/rustlib/")) {
            return true;
        }
        struct st_slice folder = st_scan_until(&path, '/');
        struct st_slice rest = path;
        struct st_slice inner = st_scan_until(&rest, '/');
        bool is_standard = st_slice_is(folder, "library") && st_slice_starts(rest, "src/") &&
                           is_among(inner, standard_crates, ST_COUNT(standard_crates));
        if (is_standard || has_version(folder) || (!is_in_crate && st_slice_is(folder, "vendor"))) {
            return true;
        }
        is_in_crate |= st_slice_is(folder, "src");
    }
    return false;
}

bool st_rust_is_library(const struct st_rust_index *index, const char *file)
{
    struct st_slice path = from_workspace(index, st_slice_of(file));
    if (!st_slice_ends(path, ".rs")) {
        return true;
    }
    for (size_t i = 0; index && i < index->library_folders.count; i++) {
        if (is_below(path, index->library_folders.items[i])) {
            return true;
        }
    }
    return is_in_store(path);
}

bool st_rust_has_unique_names(const struct st_rust_index *index,
                              const struct st_rust_namespace *space)
{
    for (; space && st_rust_parent(space); space = st_rust_parent(space)) {
        if (st_slice_starts(space->name, "_") || st_slice_starts(space->name, "{")) {
            return false;
        }
    }
    return space && (st_slice_is(space->name, "tokio")
                         ? index->has_one_tokio
                         : index->has_one_std &&
                               is_among(space->name, standard_crates, ST_COUNT(standard_crates)));
}

static void add_folder(struct st_rust_index *index, struct st_slice folder)
{
    ST_VEC_EACH (known, &index->library_folders) {
        if (st_slice_equal(*known, folder)) {
            return;
        }
    }
    st_vec_add(&index->library_folders, folder);
}

/* A unit's name is "ROOT.rs/@/CRATE.HASH-cgu.N". */
static void note_unit(struct st_rust_index *index, const struct st_rust_unit *unit)
{
    struct st_slice root = parent_of(parent_of(unit->name));
    struct st_slice codegen_unit = st_base_name(unit->name);
    bool is_runtime = is_among(st_scan_until(&codegen_unit, '.'), runtimes, ST_COUNT(runtimes));
    if (st_slice_equal(unit->directory, index->workspace)) {
        if (is_runtime) {
            add_folder(index, parent_of(from_workspace(index, root)));
        }
        return;
    }

    /* A path dependency beside the workspace is the user's too. */
    if (!is_runtime && !is_below(unit->directory, index->workspace)) {
        return;
    }
    struct st_slice folder = from_workspace(index, unit->directory);
    struct st_slice store = parent_of(folder);
    bool is_shared = store.length == 0 || is_below(index->workspace, store);
    add_folder(index, is_shared ? folder : store);
}

static bool has_one(const struct st_rust_index *index, const char *crate_and_dot)
{
    struct st_slice first = {0};
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        struct st_slice codegen_unit = st_base_name(index->units[i].name);
        struct st_slice crate = st_scan_until(&codegen_unit, '-');
        if (!st_slice_starts(crate, crate_and_dot)) {
            continue;
        }
        if (first.length > 0 && !st_slice_equal(first, crate)) {
            return false;
        }
        first = crate;
    }
    return first.length > 0;
}

/* The linker gets the objects of the program's own crate first. */
void st_rust_find_origins(struct st_rust_index *index)
{
    index->has_one_std = has_one(index, "std.");
    index->has_one_tokio = has_one(index, "tokio.");
    bool is_first = true;
    for (size_t i = 0; i < index->unit_starts.count; i++) {
        const struct st_rust_unit *unit = &index->units[i];
        if (!unit->has_variables) {
            continue;
        }
        index->workspace = is_first ? unit->directory : index->workspace;
        is_first = false;
        note_unit(index, unit);
    }
}
