#include "symbolize/kernel/kernel.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sort.h"
#include "formats/elf/notes.h"
#include "locate/kernel_files.h"
#include "procfs/bpf_programs.h"
#include "procfs/sysfs.h"
#include "symbolize/kernel/loaded.h"

#define RUNNING_KALLSYMS "/proc/kallsyms"

/* Telling, without reading kallsyms again, whether what we know of loaded code still holds. */

/* How long an answer stands when nothing can confirm it, in nanoseconds. */
#define TRUST_NS 1000000000ULL

/* The state of the running kernel just before kallsyms was read. */
struct kernel_mark {
    uint64_t time; /* nanoseconds of CLOCK_MONOTONIC */
    uint64_t events;
    uint64_t modules;
    uint32_t newest_program;
};

struct kernel_watch {
    int events_fd;
    _Atomic uint64_t time;
    _Atomic uint64_t events;
    _Atomic uint64_t modules;
    _Atomic uint32_t newest_program;
};

/* One batch's questions; each is put to the kernel once. Zero the private part. */
struct kernel_check {
    struct kernel_watch *watch;
    bool is_outdated;

    bool knows_modules;
    bool knows_newcomers;
    uint32_t known_programs[64];
};

/* Take a mark, read kallsyms, publish it, and then keep the mark. One thread at a time. */
static struct kernel_mark kernel_watch_mark(const struct kernel_watch *watch)
{
    struct kernel_mark mark = {.time = st_clock_ns(CLOCK_MONOTONIC),
                               .events = st_sysfs_count_events(watch->events_fd)};
    mark.modules = st_sysfs_hash_modules();
    for (uint32_t id; (id = st_bpf_next_program(mark.newest_program));) {
        mark.newest_program = id;
    }
    return mark;
}

static void kernel_watch_keep(struct kernel_watch *watch, const struct kernel_mark *mark)
{
    watch->time = mark->time;
    watch->events = mark->events;
    watch->modules = mark->modules;
    watch->newest_program = mark->newest_program;
}

static bool is_old(const struct kernel_watch *watch)
{
    uint64_t then = watch->time;
    return st_clock_ns(CLOCK_MONOTONIC) - then > TRUST_NS;
}

static bool have_modules_changed(struct kernel_watch *watch)
{
    uint64_t events = st_sysfs_count_events(watch->events_fd);
    if (events == 0) {
        return is_old(watch);
    }
    if (events != watch->events) {
        if (st_sysfs_hash_modules() != watch->modules) {
            return true;
        }
        watch->events = events; /* they were devices' */
    }
    return false;
}

/* Checks an address by the note of its range, or NULL if it is in none. Any thread may call it. */
static void kernel_check_note(struct kernel_check *check, const struct st_kernel_note *note)
{
    if (note && note->program_id) {
        /* Ids are not used again, and a program's code stays put while it has one. */
        uint32_t *known =
            &check->known_programs[note->program_id % ST_COUNT(check->known_programs)];
        if (*known != note->program_id) {
            *known = note->program_id;
            check->is_outdated |= st_bpf_next_program(*known - 1) != *known;
        }
        return;
    }
    if (!check->knows_modules) {
        check->knows_modules = true;
        check->is_outdated |= have_modules_changed(check->watch);
    }
    if (!(note && note->part) && !check->knows_newcomers) {
        check->knows_newcomers = true;
        check->is_outdated |=
            st_bpf_next_program(check->watch->newest_program) != 0 || is_old(check->watch);
    }
}

struct kernel_source {
    struct symtrail_source base;

    /* The kernel's own image, which never changes. */
    struct st_range_index core;
    uint64_t core_start; /* of its code */
    uint64_t core_size;
    struct st_kernel_note core_notes[2];

    struct st_published loaded; /* a struct st_kernel_loaded */
    struct kernel_watch watch;

    pthread_mutex_t lock; /* guards the rest, and the settling of parts */
    struct st_kernel_store store;
    struct st_kernel_files files;
    struct utsname system;
    st_named_ranges core_ranges;
};

ST_INLINE bool is_in_core(const struct kernel_source *self, uint64_t address)
{
    return address - self->core_start < self->core_size;
}

/* Takes the file over, and places it by those of the symbols whose notes name the part. */
static bool attach(struct kernel_source *self, struct st_kernel_part *part, struct st_file *file,
                   const struct st_kernel_loaded *loaded, struct st_error *err)
{
    const struct st_range_index *index = loaded ? &loaded->index : &self->core;
    const struct st_kernel_note *notes = loaded ? loaded->notes : self->core_notes;
    part->cached = file ? st_cache_adopt(&self->base.symbolizer->cache, file, err) : NULL;
    struct st_module *module = part->cached ? st_cached_module(part->cached, err) : NULL;

    ST_AUTO_FREE st_named_ranges symbols = {0};
    bool ok = module != NULL;
    for (size_t i = 0; ok && i < index->count; i++) {
        const struct st_kernel_note *note = &notes[index->ranges[i].note];
        if (note->part == part && !note->is_data) {
            ok = st_vec_push(&symbols, index->ranges[i]) || st_fail_memory(err);
        }
    }
    ok = ok && st_find_kernel_regions(module, &symbols, &part->regions, err);
    if (!ok) {
        st_kernel_part_close(part);
    }
    part->is_settled = ok || err->code != ENOMEM;
    return ok;
}

/* `loaded` is NULL for the kernel's own part. */
ST_NOINLINE static void settle(struct kernel_source *self, struct st_kernel_part *part,
                               const struct st_kernel_loaded *loaded)
{
    struct st_error err;
    pthread_mutex_lock(&self->lock);
    if (!part->is_settled) {
        struct st_file *file =
            loaded ? st_open_kernel_module(&self->files, st_kernel_part_name(part->name), &part->id,
                                           &err)
                   : st_open_vmlinux(&self->files, NULL, &part->id, &err);
        if (!attach(self, part, file, loaded, &err) && err.code != ENOENT) {
            st_warn(&self->base.symbolizer->settings.warner, "%s; only kallsyms is used",
                    err.message);
        }
    }
    pthread_mutex_unlock(&self->lock);
}

ST_INLINE bool query_part(struct kernel_source *self, struct st_kernel_part *part,
                          const struct st_kernel_loaded *loaded, uint64_t address,
                          struct st_query *query)
{
    if (ST_UNLIKELY(!part->is_settled)) {
        settle(self, part, loaded);
    }
    if (!part->is_settled || !st_kernel_elf_addr(&part->regions, address, &query->elf_addr)) {
        return false;
    }
    query->reason = st_cached_use(part->cached, &query->module);
    return true;
}

/* The module with the nearest symbol below: its file knows where that symbol really ends. */
static struct st_kernel_part *module_near(const struct st_kernel_loaded *loaded, uint64_t address)
{
    const struct st_range_index *index = &loaded->index;
    size_t place = st_count_at_most(index->ends, index->count, address);
    if (!st_range_at(index, place, address) && place-- == 0) {
        return NULL;
    }
    return loaded->notes[index->ranges[place].note].part;
}

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    struct kernel_source *self = (struct kernel_source *)source;
    const struct st_kernel_loaded *loaded = st_published_enter(&self->loaded);
    for (size_t i = 0; i < count; i++) {
        uint64_t address = addresses[i];
        struct st_kernel_part *module =
            is_in_core(self, address) ? NULL : module_near(loaded, address);
        queries[i] = (struct st_query){.reason = SYMTRAIL_UNMAPPED};
        if (!module || !query_part(self, module, loaded, address, &queries[i])) {
            query_part(self, self->core_notes[0].part, NULL, address, &queries[i]);
        }
    }
    st_published_leave(&self->loaded);
}

ST_INLINE void name_by_range(const struct st_named_range *range, const struct st_kernel_note *notes,
                             uint64_t address, struct symtrail_result *result)
{
    if (ST_UNLIKELY(!range)) {
        *result = (struct symtrail_result){.reason = SYMTRAIL_NO_SYMBOL};
        return;
    }
    const struct st_kernel_note *note = &notes[range->note];
    uint32_t reason = note->is_data ? SYMTRAIL_NOT_CODE : SYMTRAIL_KALLSYMS_ONLY;
    *result = (struct symtrail_result){
        .frame =
            {
                .function = range->name->chars,
                .file = st_text_chars(note->file),
                .line = note->line,
                .column = note->column,
            },
        .symbol = range->name->chars,
        .offset = address - range->start + range->skipped,
        .module = note->owner->chars,
        .build_id = note->part ? st_text_chars(note->part->build_id_text) : NULL,
        .reason = note->file ? SYMTRAIL_COMPLETE : reason,
    };
}

/* A file that has a say leaves padding unnamed, which kallsyms cannot tell from code. */
ST_INLINE bool needs_kallsyms(const struct symtrail_result *result)
{
    return !result->frame.function && result->reason != SYMTRAIL_NO_SYMBOL &&
           result->reason != SYMTRAIL_OUT_OF_MEMORY;
}

static void complete(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                     struct symtrail_result *results)
{
    struct kernel_source *self = (struct kernel_source *)source;
    uint64_t keys[2][ST_BLOCK];
    struct symtrail_result *waiting[2][ST_BLOCK];
    size_t counts[2] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t side = !is_in_core(self, addresses[i]);
        keys[side][counts[side]] = addresses[i];
        waiting[side][counts[side]] = &results[i];
        counts[side] += needs_kallsyms(&results[i]);
    }

    const struct st_kernel_loaded *loaded = st_published_enter(&self->loaded);
    for (size_t side = 0; side < 2; side++) {
        size_t places[ST_BLOCK];
        const struct st_range_index *index = side ? &loaded->index : &self->core;
        st_search_together(index->ends, counts[side] ? index->count : 0, keys[side], counts[side],
                           places);
        for (size_t i = 0; i < counts[side]; i++) {
            name_by_range(st_range_at(index, places[i], keys[side][i]),
                          side ? loaded->notes : self->core_notes, keys[side][i], waiting[side][i]);
        }
    }
    st_published_leave(&self->loaded);
}

/* Reads kallsyms and publishes what is loaded. The caller holds the lock, or is alone. */
static bool read_symbols(struct kernel_source *self, const char *path,
                         const st_u64s *only_addresses, struct st_error *err)
{
    bool is_first = !self->loaded.current;
    struct kernel_mark mark = {0};
    if (self->store.is_running) {
        mark = kernel_watch_mark(&self->watch);
    }
    struct st_kallsyms_request request = {
        .path = path,
        .skips_core = !is_first,
        .settings = &self->base.symbolizer->settings,
        .arena = &self->store.arena,
        .texts = &self->store.texts,
        .lowest = UINT64_MAX,
    };
    for (size_t i = 0; only_addresses && self->store.is_running && i < only_addresses->count; i++) {
        request.lowest = st_min(request.lowest, only_addresses->items[i] - 1); /* a call's */
        request.highest = st_max(request.highest, only_addresses->items[i]);
    }
    ST_CLEANUP(st_kallsyms_free) struct st_kallsyms symbols = {0};
    bool ok = st_kallsyms_read(&request, &symbols, err);
    struct st_kernel_loaded *loaded = ok ? st_kernel_loaded_make(&self->store, &symbols) : NULL;
    if (loaded) {
        st_publish(&self->loaded, &loaded->version);
        kernel_watch_keep(&self->watch, &mark);
    }
    if (is_first) {
        self->core_ranges = symbols.core;
        symbols.core = (st_named_ranges){0};
    }
    return ok && (loaded || st_fail_memory(err));
}

static bool read_again(struct kernel_source *self, struct st_error *err)
{
    uint64_t asked_at = st_clock_ns(CLOCK_MONOTONIC);
    pthread_mutex_lock(&self->lock);
    bool ok = self->watch.time > asked_at || read_symbols(self, RUNNING_KALLSYMS, NULL, err);
    pthread_mutex_unlock(&self->lock);
    return ok;
}

static int refresh(struct symtrail_source *source, const uint64_t *addresses, size_t count)
{
    struct kernel_source *self = (struct kernel_source *)source;
    if (!self->store.is_running) {
        return 0;
    }

    /* Stacks mix in user addresses, which lie in the other half if the kernel has the upper one. */
    uint64_t lowest = self->core_start & 1ULL << 63;
    struct kernel_check check = {.watch = &self->watch};
    const struct st_kernel_loaded *loaded = st_published_enter(&self->loaded);
    const struct st_range_index *index = &loaded->index;
    for (size_t i = 0; i < count && !check.is_outdated; i++) {
        if (!is_in_core(self, addresses[i]) && addresses[i] >= lowest) {
            size_t place = st_count_at_most(index->ends, index->count, addresses[i]);
            const struct st_named_range *range = st_range_at(index, place, addresses[i]);
            kernel_check_note(&check, range ? &loaded->notes[range->note] : NULL);
        }
    }
    st_published_leave(&self->loaded);

    struct st_error err;
    return !check.is_outdated || read_again(self, &err) ? 0 : -err.code;
}

static int find_symbol(struct symtrail_source *source, const char *name, uint64_t *address,
                       uint64_t *size)
{
    struct kernel_source *self = (struct kernel_source *)source;
    if (st_range_index_find(&self->core, st_slice_of(name), address, size)) {
        return 0;
    }
    struct st_error err;
    if (self->store.is_running && !read_again(self, &err)) {
        return -err.code;
    }

    const struct st_kernel_loaded *loaded = st_published_enter(&self->loaded);
    bool found = st_range_index_find(&loaded->index, st_slice_of(name), address, size);
    st_published_leave(&self->loaded);
    return found ? 0 : -ENOENT;
}

static void close_source(struct symtrail_source *source)
{
    struct kernel_source *self = (struct kernel_source *)source;
    if (self->watch.events_fd >= 0) {
        close(self->watch.events_fd);
    }
    st_free_versions(self->loaded.current);
    st_kernel_files_free(&self->files);
    st_kernel_store_free(&self->store);
    st_vec_free(&self->core_ranges);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

static const struct st_source_ops ops = {
    .refresh = refresh,
    .translate = translate,
    .complete = complete,
    .find_symbol = find_symbol,
    .close = close_source,
};

static bool index_core(struct kernel_source *self, struct st_build_id id, struct st_error *err)
{
    const st_named_ranges *ranges = &self->core_ranges;
    if (self->store.is_running) {
        st_sysfs_build_id((struct st_slice){0}, &id);
    }
    const struct st_text *name = st_text_new(&self->store.arena, st_slice_of("[kernel]"));
    struct st_kernel_part *part = st_kernel_part_new(&self->store, name, &id);
    uint64_t *ends = st_arena_new(&self->store.arena, uint64_t, ranges->count);
    if (!part || !ends) {
        return st_fail_memory(err);
    }
    self->core = st_range_index_make(ranges->items, ranges->count, ends);
    self->core_notes[0] = (struct st_kernel_note){name, part};
    self->core_notes[ST_KALLSYMS_DATA] = (struct st_kernel_note){name, part, .is_data = true};

    /* The per-processor variables that may come first have offsets, not addresses. */
    ST_VEC_EACH (range, ranges) {
        if (range->note != ST_KALLSYMS_DATA) {
            self->core_start = range->start;
            self->core_size = st_vec_last(ranges)->end - range->start;
            break;
        }
    }
    return true;
}

bool st_is_running_kernel(const struct st_build_id *id)
{
    struct st_build_id running;
    st_sysfs_build_id((struct st_slice){0}, &running);
    return id->size > 0 && st_build_id_equal(id, &running);
}

static bool choose_files(struct kernel_source *self, const struct symtrail_kernel_options *options,
                         struct st_error *err)
{
    struct stat status;
    struct st_kernel_files *files = &self->files;
    files->settings = &self->base.symbolizer->settings;
    struct st_kernel_part *core = self->core_notes[0].part;
    if ((self->store.is_running || st_is_running_kernel(&core->id)) && uname(&self->system) == 0) {
        files->release = self->system.release;
    }
    if (options->modules) {
        if (stat(options->modules, &status) != 0) {
            return st_fail_errno(err, "%s", options->modules);
        }
        files->modules =
            st_arena_copy(&self->store.arena, options->modules, strlen(options->modules) + 1);
        if (!files->modules) {
            return st_fail_memory(err);
        }
    }
    return !options->vmlinux ||
           attach(self, core, st_open_vmlinux(files, options->vmlinux, &core->id, err), NULL, err);
}

struct symtrail_source *st_kernel_source_open(struct symtrail *symbolizer,
                                              const struct symtrail_kernel_options *options,
                                              const struct st_kernel_hints *hints,
                                              struct st_error *err)
{
    struct kernel_source *self = st_source_new(symbolizer, &ops, sizeof *self, err);
    if (!self) {
        return NULL;
    }
    const char *path = options->kallsyms ? options->kallsyms : RUNNING_KALLSYMS;
    self->store.is_running = strcmp(path, RUNNING_KALLSYMS) == 0;
    self->watch.events_fd = self->store.is_running ? st_sysfs_open_events() : -1;
    st_arena_init(&self->store.arena);
    pthread_mutex_init(&self->lock, NULL);

    if (!read_symbols(self, path, &hints->only_addresses, err) ||
        !index_core(self, hints->id, err) || !choose_files(self, options, err)) {
        close_source(&self->base);
        return NULL;
    }
    return &self->base;
}

struct symtrail_source *symtrail_open_kernel(struct symtrail *symbolizer,
                                             const struct symtrail_kernel_options *options,
                                             struct symtrail_error *error)
{
    struct st_error err;
    struct symtrail_kernel_options chosen;
    bool ok = st_copy_options("symtrail_kernel_options", options, &chosen, sizeof chosen, &err);
    struct st_kernel_hints none = {0};
    return st_export_source(ok ? st_kernel_source_open(symbolizer, &chosen, &none, &err) : NULL,
                            &err, error);
}
