#include "symbolize/process.h"

#include <unistd.h>

#include "locate/apk.h"
#include "symbolize/jit.h"
#include "table/named_ranges.h"

#define CHECKED_SLOTS 2048 /* enough for 1,024 mappings; past that, some are asked about twice */
#define KERNEL_HALF (1ULL << 63) /* [vsyscall] is up there; it is in the maps but in no query */

struct process_source {
    struct symtrail_source base;
    struct st_address_space *space;
    struct st_procfs procfs;
    struct st_jit jit;
    pthread_mutex_t lock; /* for reading the maps */
    st_bytes maps;        /* the text that the space was made from */
};

static struct st_file *open_mapped(void *context, const struct st_mapping *mapping,
                                   struct st_error *err)
{
    struct process_source *self = context;
    struct st_settings *settings = &self->base.symbolizer->settings;
    struct st_file *file = st_procfs_open_mapped(&self->procfs, mapping, settings->map_files, err);
    if (file && st_apk_is_archive(file) && !st_apk_narrow(file, mapping->file_offset, err)) {
        st_file_close(file);
        return NULL;
    }

    struct st_error ignored;
    struct st_mapping wanted = *mapping;
    if (!file && st_procfs_build_id(&self->procfs, mapping, &wanted.build_id)) {
        file = st_find_mapped_file(settings, &wanted, ST_INDEX_UNWANTED, &ignored);
    }
    return file;
}

static bool apply_maps(struct process_source *self, const st_bytes *text, struct st_error *err)
{
    ST_AUTO_FREE st_mappings mappings = {0};
    struct st_slice lines = {(const char *)text->items, text->count};
    if (!st_parse_mappings(lines, &mappings, err)) {
        return st_fail_in(err, "/proc/%d/maps", self->procfs.pid);
    }
    return st_address_space_set(self->space, mappings.items, mappings.count) || st_fail_memory(err);
}

/* Reads the maps. Unless a file has changed, the same text means that there is nothing to do. */
static bool reload(struct process_source *self, bool has_changed_file, struct st_error *err)
{
    ST_AUTO_FREE st_bytes text = {0};
    bool ran_exec = false;
    pthread_mutex_lock(&self->lock);
    bool ok = st_procfs_read_maps(&self->procfs, &text, &ran_exec, err);
    if (ran_exec) {
        st_jit_forget(&self->jit);
    }
    if (ok && (has_changed_file || text.count != self->maps.count ||
               memcmp(text.items, self->maps.items, text.count) != 0)) {
        ok = apply_maps(self, &text, err);
        st_vec_free(&self->maps);
        self->maps = ok ? text : (st_bytes){0};
        text = ok ? (st_bytes){0} : text;
    }
    pthread_mutex_unlock(&self->lock);
    return ok;
}

/* What checking a batch's addresses has found. */
struct staleness {
    bool needs_maps;
    bool has_changed_file;
    bool needs_jit;
};

static bool is_still_mapped(struct process_source *self, const struct st_vma *vma)
{
    struct st_mapping now;
    return vma->start >= KERNEL_HALF ||
           (st_procfs_query(&self->procfs, vma->start, &now) && now.start == vma->start &&
            now.end == vma->end && now.inode == vma->inode &&
            (!vma->has_file || !vma->file ||
             (now.file_offset == vma->file_offset && now.device == vma->file->mapping.device)));
}

static void check_vma(struct process_source *self, const struct st_vma *vma,
                      struct staleness *staleness)
{
    const struct st_mapped_file *mapped = vma->file;
    bool is_bss = mapped && !vma->has_file;
    staleness->needs_maps = staleness->needs_maps || !is_still_mapped(self, vma) ||
                            (is_bss && !is_still_mapped(self, vma - 1));
    staleness->has_changed_file |= mapped && st_mapped_file_is_outdated(mapped);
    staleness->needs_jit |= !vma->has_file || !mapped || !mapped->is_settled || mapped->reason;
}

static void check_gap(struct process_source *self, const struct st_vmas *vmas, size_t place,
                      struct staleness *staleness)
{
    struct st_mapping next;
    uint64_t start = place > 0 ? vmas->ends[place - 1] : 0;
    uint64_t end = place < vmas->count ? vmas->items[place].start : UINT64_MAX;
    staleness->needs_maps =
        staleness->needs_maps || !st_procfs_query(&self->procfs, start, &next) || next.start < end;
}

/* Asks the kernel once about each VMA or gap that the addresses fall in. */
static struct staleness check(struct process_source *self, const uint64_t *addresses, size_t count)
{
    struct staleness staleness = {0};
    const struct st_vmas *vmas = st_address_space_enter(self->space);
    uint32_t checked[CHECKED_SLOTS];
    memset(checked, 0, st_min(2 * vmas->count + 1, CHECKED_SLOTS) * sizeof *checked);
    for (size_t first = 0; first < count; first += ST_BLOCK) {
        size_t places[ST_BLOCK];
        size_t size = st_min(count - first, ST_BLOCK);
        st_search_together(vmas->ends, vmas->count, addresses + first, size, places);
        for (size_t i = 0; i < size; i++) {
            const struct st_vma *vma = st_vma_at(vmas, places[i], addresses[first + i]);
            uint32_t number = 2 * (uint32_t)places[i] + (vma != NULL);
            if (ST_LIKELY(checked[number % CHECKED_SLOTS] == number + 1)) {
                continue;
            }
            checked[number % CHECKED_SLOTS] = number + 1;
            if (vma) {
                check_vma(self, vma, &staleness);
            } else {
                check_gap(self, vmas, places[i], &staleness);
            }
        }
    }
    st_address_space_leave(self->space);
    return staleness;
}

static int update(struct process_source *self, struct staleness staleness)
{
    struct st_error err;
    bool must_reload = staleness.needs_maps || staleness.has_changed_file;
    if (must_reload && !reload(self, staleness.has_changed_file, &err)) {
        return -err.code;
    }
    return (must_reload || staleness.needs_jit) && !st_jit_refresh(&self->jit) ? -ENOMEM : 0;
}

static int refresh(struct symtrail_source *source, const uint64_t *addresses, size_t count)
{
    struct process_source *self = (struct process_source *)source;
    return update(self, check(self, addresses, count));
}

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    struct symtrail_source *space = &((struct process_source *)source)->space->source;
    space->ops->translate(space, addresses, count, flags, queries);
}

/* Some runtimes keep their code in a file that is no program, to map it twice. */
static bool may_be_jit(uint32_t reason)
{
    return reason == SYMTRAIL_ANONYMOUS || reason == SYMTRAIL_MODULE_UNREADABLE ||
           reason == SYMTRAIL_MODULE_NOT_FOUND;
}

static void complete(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                     struct symtrail_result *results)
{
    for (size_t i = 0; i < count; i++) {
        if (ST_UNLIKELY(may_be_jit(results[i].reason))) {
            st_jit_name(&((struct process_source *)source)->jit, addresses[i], &results[i]);
        }
    }
}

static void normalize(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      struct symtrail_normalized *out)
{
    struct process_source *self = (struct process_source *)source;
    self->space->source.ops->normalize(&self->space->source, addresses, count, out);
    for (size_t i = 0; i < count; i++) {
        struct symtrail_result named = {0};
        if (may_be_jit(out[i].reason)) {
            st_jit_name(&self->jit, addresses[i], &named);
        }
        if (named.symbol) {
            out[i] = (struct symtrail_normalized){.module = named.module,
                                                  .symbol = named.symbol,
                                                  .offset = named.offset,
                                                  .reason = named.reason};
        }
    }
}

static int find_symbol(struct symtrail_source *source, const char *name, uint64_t *address,
                       uint64_t *size)
{
    struct process_source *self = (struct process_source *)source;
    int status = update(self, (struct staleness){.has_changed_file = true});
    if (status == 0) {
        status = symtrail_find_symbol(&self->space->source, name, address, size);
    }
    return status == -ENOENT && st_jit_find(&self->jit, name, address, size) ? 0 : status;
}

static void close_source(struct symtrail_source *source)
{
    struct process_source *self = (struct process_source *)source;
    symtrail_close(self->space ? &self->space->source : NULL);
    st_jit_free(&self->jit);
    st_procfs_close(&self->procfs);
    st_vec_free(&self->maps);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static const struct st_source_ops ops = {
    .refresh = refresh,
    .translate = translate,
    .complete = complete,
    .normalize = normalize,
    .address_space = st_process_source_space,
    .find_symbol = find_symbol,
    .close = close_source,
};

struct symtrail_source *st_process_source_open(struct symtrail *symbolizer, pid_t pid,
                                               struct st_error *err)
{
    struct process_source *self = st_source_new(symbolizer, &ops, sizeof *self, err);
    if (!self) {
        return NULL;
    }
    pthread_mutex_init(&self->lock, NULL);

    bool ok = st_procfs_open(&self->procfs, pid ? pid : getpid(), err);
    if (!st_jit_init(&self->jit, &self->procfs, &symbolizer->settings.warner) && ok) {
        ok = st_fail_memory(err);
    }
    struct st_file_opener opener = {open_mapped, self, .warns = true, .follows_changes = true};
    self->space = ok ? st_address_space_new(symbolizer, &opener, err) : NULL;
    if (!self->space || !reload(self, false, err)) {
        close_source(&self->base);
        return NULL;
    }
    return &self->base;
}

struct symtrail_source *symtrail_open_process(struct symtrail *symbolizer, int pid,
                                              struct symtrail_error *error)
{
    struct st_error err;
    return st_export_source(st_process_source_open(symbolizer, pid, &err), &err, error);
}

struct st_address_space *st_process_source_space(struct symtrail_source *source)
{
    return ((struct process_source *)source)->space;
}

const struct st_procfs *st_process_source_procfs(struct symtrail_source *source)
{
    return &((struct process_source *)source)->procfs;
}

bool st_process_source_reload(struct symtrail_source *source, st_bytes *maps, struct st_error *err)
{
    struct process_source *self = (struct process_source *)source;
    if (!reload(self, false, err)) {
        return false;
    }
    maps->count = 0;
    pthread_mutex_lock(&self->lock);
    bool is_copied = st_vec_append(maps, self->maps.items, self->maps.count);
    pthread_mutex_unlock(&self->lock);
    return is_copied || st_fail_memory(err);
}

bool st_process_source_is_outdated(struct symtrail_source *source)
{
    return st_procfs_is_outdated(&((struct process_source *)source)->procfs);
}

bool st_process_source_explain(struct symtrail_source *source, struct st_error *err)
{
    struct st_error why;
    if ((err->code == ESRCH || err->code == EACCES) &&
        !reload((struct process_source *)source, false, &why)) {
        *err = why;
    }
    return false;
}
