#include "locate/file_listing.h"

#include <dirent.h>

#include "base/dict.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/scan.h"
#include "locate/file_summary.h"

#define NAME_ROOM (NAME_MAX + ST_SLACK)
#define FILES_PER_SHARE 256

/* From a hash to the files that have it. Files are known by their index plus one. */
struct file_chains {
    struct st_map first;
    st_u32s next; /* per file */
    bool is_made;
};

struct st_file_listing {
    struct st_file_listing_options options;
    pthread_mutex_t lock; /* for making the chains, which do not change afterwards */
    st_path_list files;
    struct file_chains by_name;
    struct file_chains by_id;
    struct st_arena arena;
};

struct pending_folder {
    const char *path;
    unsigned depth;
};

struct folder_walk {
    struct st_file_listing *listing;
    ST_VEC(struct pending_folder) folders;
    struct st_dict seen; /* folders, as links may lead to one twice */
    bool is_cut_short;
};

struct st_file_listing *st_file_listing_new(struct st_file_listing_options options)
{
    struct st_file_listing *listing = calloc(1, sizeof *listing);
    if (listing) {
        listing->options = options;
        pthread_mutex_init(&listing->lock, NULL);
        st_arena_init(&listing->arena);
    }
    return listing;
}

static void free_chains(struct file_chains *chains)
{
    st_map_free(&chains->first);
    st_vec_free(&chains->next);
}

void st_file_listing_free(struct st_file_listing *listing)
{
    if (listing) {
        free_chains(&listing->by_name);
        free_chains(&listing->by_id);
        st_vec_free(&listing->files);
        st_arena_free(&listing->arena);
        pthread_mutex_destroy(&listing->lock);
        free(listing);
    }
}

static bool add_entry(struct folder_walk *walk, const char *path, unsigned type, unsigned depth)
{
    struct st_file_listing *listing = walk->listing;
    struct stat status;
    if (type == DT_UNKNOWN) {
        type = lstat(path, &status) == 0 ? IFTODT(status.st_mode) : DT_UNKNOWN;
    }
    bool may_enter = type != DT_LNK || depth == 0 || listing->options.follows_links;
    if (type == DT_LNK) {
        type = stat(path, &status) == 0 ? IFTODT(status.st_mode) : DT_UNKNOWN;
    }
    if (type != DT_REG && !(type == DT_DIR && may_enter)) {
        return true;
    }
    if (depth > ST_LISTING_DEEPEST ||
        listing->files.count + walk->folders.count >= ST_LISTING_MOST_FILES) {
        walk->is_cut_short = true;
        return true;
    }

    const char *kept = st_arena_copy(&listing->arena, path, strlen(path) + 1);
    return kept &&
           (type == DT_REG ? st_vec_push(&listing->files, kept)
                           : st_vec_push(&walk->folders, (struct pending_folder){kept, depth}));
}

static bool list_folder(struct folder_walk *walk, struct pending_folder folder)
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
        st_warn(walk->listing->options.warner, "%s; it is not searched", err.message);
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

static bool list_files(struct st_file_listing *listing)
{
    struct folder_walk walk = {.listing = listing};
    bool ok = true;
    size_t listed = 0;
    listing->files.count = 0;
    ST_VEC_EACH (top, listing->options.folders) {
        ok = ok && add_entry(&walk, *top, DT_UNKNOWN, 0);
        for (; ok && listed < walk.folders.count; listed++) {
            ok = list_folder(&walk, walk.folders.items[listed]);
        }
    }
    if (walk.is_cut_short) {
        st_warn(listing->options.warner,
                "the symbol paths have over %d files or %d levels; the rest is not searched",
                ST_LISTING_MOST_FILES, ST_LISTING_DEEPEST);
    }
    st_vec_free(&walk.folders);
    st_dict_free(&walk.seen);
    return ok;
}

/* The path without a suffix that packaging has added. */
static struct st_slice without_suffix(struct st_slice path)
{
    static const char *const suffixes[] = {".gz", ".xz", ".zst"};
    for (size_t i = 0; i < ST_COUNT(suffixes); i++) {
        if (st_slice_ends(path, suffixes[i])) {
            return (struct st_slice){path.text, path.length - strlen(suffixes[i])};
        }
    }
    path.length -= st_slice_ends(path, ".ko.debug") ? strlen(".debug") : 0;
    return path;
}

/* The kernel writes a module's name with underscores where its file may have dashes. */
static struct st_slice canonical_name(struct st_slice path, char room[NAME_ROOM])
{
    struct st_slice name = without_suffix(st_base_name(path));
    if (!st_slice_ends(name, ".ko") || name.length > NAME_MAX) {
        return name;
    }
    memset(room, 0, NAME_ROOM);
    for (size_t i = 0; i < name.length; i++) {
        room[i] = (char)(name.text[i] == '-' ? '_' : name.text[i]);
    }
    return (struct st_slice){room, name.length};
}

static bool have_same_name(struct st_slice a, struct st_slice b)
{
    char rooms[2][NAME_ROOM];
    return st_slice_equal(canonical_name(a, rooms[0]), canonical_name(b, rooms[1]));
}

static uint64_t key_of_name(struct st_slice path)
{
    char room[NAME_ROOM];
    return st_hash(canonical_name(path, room)) | 1;
}

static uint64_t key_of_id(const struct st_build_id *id)
{
    return st_hash((struct st_slice){(const char *)id->bytes, id->size}) | 1;
}

struct id_survey {
    const st_path_list *files;
    uint64_t *keys; /* 0 for a file that has no build id */
    atomic_size_t taken;
    atomic_bool out_of_memory;
};

static void read_id_keys(void *context)
{
    struct id_survey *survey = context;
    size_t count = survey->files->count;
    for (size_t first; (first = atomic_fetch_add(&survey->taken, FILES_PER_SHARE)) < count;) {
        for (size_t i = first; i < st_min(first + FILES_PER_SHARE, count); i++) {
            struct st_build_id id;
            if (!st_peek_build_id(survey->files->items[i], &id)) {
                survey->out_of_memory = true;
            }
            survey->keys[i] = id.size ? key_of_id(&id) : 0;
        }
    }
}

static bool find_keys(struct st_file_listing *listing, bool are_ids, st_u64s *keys)
{
    size_t count = listing->files.count;
    if (!st_vec_resize(keys, count)) {
        return false;
    }
    if (!are_ids) {
        for (size_t i = 0; i < count; i++) {
            keys->items[i] = key_of_name(st_slice_of(listing->files.items[i]));
        }
        return true;
    }

    struct id_survey survey = {&listing->files, keys->items};
    uint64_t jobs = st_min(listing->options.jobs, 1 + count / FILES_PER_SHARE);
    st_run_parallel((unsigned)jobs, read_id_keys, &survey);
    return !survey.out_of_memory || st_note_memory_failure();
}

static bool make_chains(struct st_file_listing *listing, struct file_chains *chains)
{
    size_t count = listing->files.count;
    st_u64s keys = {0};
    bool ok = find_keys(listing, chains == &listing->by_id, &keys) &&
              st_map_reset(&chains->first, count) && st_vec_resize(&chains->next, count);
    for (size_t number = count; ok && number > 0; number--) {
        uint64_t key = keys.items[number - 1];
        chains->next.items[number - 1] = (uint32_t)st_map_get(&chains->first, key);
        ok = !key || st_map_put(&chains->first, key, number);
    }
    st_vec_free(&keys);
    chains->is_made = ok;
    return ok;
}

static bool prepare(struct st_file_listing *listing, struct file_chains *chains)
{
    pthread_mutex_lock(&listing->lock);
    bool ok = (listing->by_name.is_made ||
               (list_files(listing) && make_chains(listing, &listing->by_name))) &&
              (chains->is_made || make_chains(listing, chains));
    pthread_mutex_unlock(&listing->lock);
    return ok;
}

bool st_file_listing_all(struct st_file_listing *listing, st_path_list *out)
{
    return !listing || (prepare(listing, &listing->by_name) &&
                        st_vec_append(out, listing->files.items, listing->files.count));
}

static bool append_chain(struct st_file_listing *listing, struct file_chains *chains, uint64_t key,
                         st_path_list *out)
{
    bool ok = prepare(listing, chains);
    uint64_t number = ok ? st_map_get(&chains->first, key) : 0;
    for (; ok && number; number = chains->next.items[number - 1]) {
        ok = st_vec_push(out, listing->files.items[number - 1]);
    }
    return ok;
}

uint64_t st_file_listing_rank(const struct st_file_listing *listing, struct st_slice wanted,
                              const char *file)
{
    const st_paths *tops = listing->options.folders;
    size_t top = 0;
    while (top < tops->count && !st_path_is_under(file, tops->items[top])) {
        top++;
    }

    struct st_slice plain = without_suffix(st_slice_of(file));
    uint64_t unshared = INT32_MAX - st_path_shared_tail(without_suffix(wanted), plain);
    return (uint64_t)top << 32 | unshared << 1 | (file[plain.length] != '\0');
}

struct path_ranking {
    const struct st_file_listing *listing;
    struct st_slice wanted;
};

static int compare_ranks(const void *left, const void *right, void *context)
{
    const struct path_ranking *by = context;
    const char *files[] = {*(const char *const *)left, *(const char *const *)right};
    uint64_t a = st_file_listing_rank(by->listing, by->wanted, files[0]);
    uint64_t b = st_file_listing_rank(by->listing, by->wanted, files[1]);
    return st_compare(a, b) ?: strcmp(files[0], files[1]);
}

bool st_file_listing_named(struct st_file_listing *listing, struct st_slice path, st_path_list *out)
{
    size_t first = out->count;
    if (listing && !append_chain(listing, &listing->by_name, key_of_name(path), out)) {
        return false;
    }
    size_t kept = first;
    for (size_t i = first; i < out->count; i++) { /* a chain is of one hash, not of one name */
        if (have_same_name(st_slice_of(out->items[i]), path)) {
            out->items[kept++] = out->items[i];
        }
    }
    out->count = kept;
    if (out->count > first + 1) {
        qsort_r((void *)(out->items + first), out->count - first, sizeof *out->items, compare_ranks,
                &(struct path_ranking){listing, path});
    }
    return true;
}

bool st_file_listing_with_id(struct st_file_listing *listing, const struct st_build_id *id,
                             st_path_list *out)
{
    return !listing || append_chain(listing, &listing->by_id, key_of_id(id), out);
}
