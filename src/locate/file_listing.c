#include "locate/file_listing.h"

#include <dirent.h>

#include "base/dict.h"
#include "base/path.h"
#include "base/scan.h"
#include "locate/file_summary.h"

/* From a hash to the files that have it. Files are known by their index plus one. */
struct chains {
    struct st_map first;
    st_u32s next; /* per file */
    bool is_made;
};

struct st_file_listing {
    const struct st_settings *settings;
    pthread_mutex_t lock; /* for making the chains, which do not change afterwards */
    st_path_list files;
    struct chains by_name;
    struct chains by_id;
    struct st_arena arena;
};

struct folder {
    const char *path;
    unsigned depth;
};

struct walk {
    struct st_file_listing *catalog;
    ST_VEC(struct folder) folders;
    struct st_dict seen; /* folders, as links may lead to one twice */
    bool is_cut_short;
};

struct st_file_listing *st_file_listing_new(const struct st_settings *settings)
{
    struct st_file_listing *catalog = calloc(1, sizeof *catalog);
    if (catalog) {
        catalog->settings = settings;
        pthread_mutex_init(&catalog->lock, NULL);
        st_arena_init(&catalog->arena);
    }
    return catalog;
}

static void free_chains(struct chains *chains)
{
    st_map_free(&chains->first);
    st_vec_free(&chains->next);
}

void st_file_listing_free(struct st_file_listing *catalog)
{
    if (catalog) {
        free_chains(&catalog->by_name);
        free_chains(&catalog->by_id);
        st_vec_free(&catalog->files);
        st_arena_free(&catalog->arena);
        pthread_mutex_destroy(&catalog->lock);
        free(catalog);
    }
}

static bool add_entry(struct walk *walk, const char *path, unsigned type, unsigned depth)
{
    struct st_file_listing *catalog = walk->catalog;
    struct stat status;
    if (type == DT_UNKNOWN || type == DT_LNK) {
        type = stat(path, &status) == 0 ? IFTODT(status.st_mode) : DT_UNKNOWN;
    }
    if (type != DT_REG && type != DT_DIR) {
        return true;
    }
    if (depth > ST_LISTING_DEEPEST ||
        catalog->files.count + walk->folders.count >= ST_LISTING_MOST_FILES) {
        walk->is_cut_short = true;
        return true;
    }

    const char *kept = st_arena_copy(&catalog->arena, path, strlen(path) + 1);
    return kept && (type == DT_REG ? st_vec_push(&catalog->files, kept)
                                   : st_vec_push(&walk->folders, (struct folder){kept, depth}));
}

static bool list_folder(struct walk *walk, struct folder folder)
{
    struct stat status;
    if (stat(folder.path, &status) != 0) {
        return true;
    }
    struct st_key key = ST_KEY(st_key_of(status.st_dev), st_key_of(status.st_ino));
    if (st_dict_get(&walk->seen, key)) {
        return true;
    }

    /* In order of name, so that the same folders always give the same answer. */
    struct dirent **entries = NULL;
    int count = scandir(folder.path, &entries, st_is_folder_member, alphasort);
    if (count < 0) {
        struct st_error err;
        st_fail_errno(&err, "%s", folder.path);
        st_warn(&walk->catalog->settings->warner, "%s; it is not searched", err.message);
        return err.code != ENOMEM;
    }

    bool ok = st_dict_put(&walk->seen, key, 1);
    for (int i = 0; i < count; i++) {
        struct st_path path;
        if (ok && st_path_format(&path, "%s/%s", folder.path, entries[i]->d_name)) {
            ok = add_entry(walk, path.text, entries[i]->d_type, folder.depth + 1);
        }
        free(entries[i]);
    }
    free((void *)entries);
    return ok;
}

static bool list_files(struct st_file_listing *catalog)
{
    struct walk walk = {.catalog = catalog};
    bool ok = true;
    size_t listed = 0;
    catalog->files.count = 0;
    ST_VEC_EACH (top, &catalog->settings->symbol_paths) {
        ok = ok && add_entry(&walk, *top, DT_UNKNOWN, 0);
        for (; ok && listed < walk.folders.count; listed++) {
            ok = list_folder(&walk, walk.folders.items[listed]);
        }
    }
    if (walk.is_cut_short) {
        st_warn(&catalog->settings->warner,
                "the symbol paths have over %d files or %d levels; the rest is not searched",
                ST_LISTING_MOST_FILES, ST_LISTING_DEEPEST);
    }
    st_vec_free(&walk.folders);
    st_dict_free(&walk.seen);
    return ok;
}

static uint64_t key_of_name(struct st_slice path)
{
    return st_hash(st_base_name(path)) | 1;
}

static uint64_t key_of_id(const struct st_build_id *id)
{
    return st_hash((struct st_slice){(const char *)id->bytes, id->size}) | 1;
}

/* The key is 0 for a file that has no build id. False when memory is out. */
static bool read_id_key(const char *path, uint64_t *key)
{
    struct st_error err;
    struct st_file_summary summary;
    struct st_file *file = st_file_peek(path, &err);
    bool is_known = file && st_summarize_file(file, &summary, &err);
    st_file_close(file);
    *key = is_known && summary.id.size ? key_of_id(&summary.id) : 0;
    return is_known || err.code != ENOMEM;
}

static bool make_chains(struct st_file_listing *catalog, struct chains *chains)
{
    size_t count = catalog->files.count;
    bool ok = st_map_reset(&chains->first, count) && st_vec_resize(&chains->next, count);
    for (size_t number = count; ok && number > 0; number--) {
        const char *path = catalog->files.items[number - 1];
        uint64_t key = key_of_name(st_slice_of(path));
        ok = chains == &catalog->by_name || read_id_key(path, &key);
        chains->next.items[number - 1] = (uint32_t)st_map_get(&chains->first, key);
        ok = ok && (!key || st_map_put(&chains->first, key, number));
    }
    chains->is_made = ok;
    return ok;
}

static bool append_chain(struct st_file_listing *catalog, struct chains *chains, uint64_t key,
                         st_path_list *out)
{
    pthread_mutex_lock(&catalog->lock);
    bool ok = (catalog->by_name.is_made ||
               (list_files(catalog) && make_chains(catalog, &catalog->by_name))) &&
              (chains->is_made || make_chains(catalog, chains));
    pthread_mutex_unlock(&catalog->lock);

    uint64_t number = ok ? st_map_get(&chains->first, key) : 0;
    for (; ok && number; number = chains->next.items[number - 1]) {
        ok = st_vec_push(out, catalog->files.items[number - 1]);
    }
    return ok;
}

uint64_t st_file_listing_rank(const struct st_file_listing *catalog, struct st_slice wanted,
                              const char *file)
{
    const st_paths *tops = &catalog->settings->symbol_paths;
    size_t top = 0;
    while (top < tops->count && !st_path_is_under(file, tops->items[top])) {
        top++;
    }
    return (uint64_t)top << 32 | (UINT32_MAX - st_path_shared_tail(wanted, st_slice_of(file)));
}

struct ranking {
    const struct st_file_listing *catalog;
    struct st_slice wanted;
};

static int compare_ranks(const void *left, const void *right, void *context)
{
    const struct ranking *by = context;
    const char *files[] = {*(const char *const *)left, *(const char *const *)right};
    uint64_t a = st_file_listing_rank(by->catalog, by->wanted, files[0]);
    uint64_t b = st_file_listing_rank(by->catalog, by->wanted, files[1]);
    return a == b ? strcmp(files[0], files[1]) : (a > b) - (a < b);
}

bool st_file_listing_named(struct st_file_listing *catalog, struct st_slice path, st_path_list *out)
{
    size_t first = out->count;
    if (catalog && !append_chain(catalog, &catalog->by_name, key_of_name(path), out)) {
        return false;
    }
    size_t kept = first;
    for (size_t i = first; i < out->count; i++) { /* a chain is of one hash, not of one name */
        if (st_slice_equal(st_base_name(st_slice_of(out->items[i])), st_base_name(path))) {
            out->items[kept++] = out->items[i];
        }
    }
    out->count = kept;
    if (out->count > first + 1) {
        qsort_r((void *)(out->items + first), out->count - first, sizeof *out->items, compare_ranks,
                &(struct ranking){catalog, path});
    }
    return true;
}

bool st_file_listing_with_id(struct st_file_listing *catalog, const struct st_build_id *id,
                             st_path_list *out)
{
    return !catalog || append_chain(catalog, &catalog->by_id, key_of_id(id), out);
}
