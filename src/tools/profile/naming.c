#include "tools/profile/naming.h"

#include "formats/elf/notes.h"
#include "procfs/sysfs.h"

enum side {
    SIDE_USER,
    SIDE_KERNEL,
};

static const struct st_segment *segment_of(const struct st_namer *namer,
                                           const struct st_profile_location *location)
{
    return st_map_get_pointer(&namer->segments->by_mapping, location->mapping);
}

static void translate(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    const struct st_namer *namer = (const struct st_namer *)source;
    for (size_t i = 0; i < count; i++) {
        const struct st_profile_location *location = &namer->profile->locations.items[addresses[i]];
        const struct st_segment *segment = segment_of(namer, location);
        queries[i] = segment ? st_segment_query(segment, location->runtime_addr)
                             : (struct st_query){.reason = SYMTRAIL_UNMAPPED};
    }
}

void st_namer_init(struct st_namer *namer, struct symtrail *symbolizer, struct st_profile *profile,
                   const struct st_segments *segments, bool symbolizes)
{
    static const struct st_source_ops ops = {.translate = translate};
    *namer = (struct st_namer){{&ops, symbolizer},
                               profile,
                               segments,
                               .symbolizes = symbolizes,
                               .kernel_mapping = ST_PROFILE_NONE};
}

static void *open_kernel(void *context)
{
    struct st_namer *namer = context;
    struct symtrail *symbolizer = namer->source.symbolizer;
    struct symtrail_error error;
    namer->kernel = symtrail_open_kernel(symbolizer, NULL, &error);
    if (!namer->kernel && namer->symbolizes) {
        st_warn(&symbolizer->settings.warner, "kernel frames have no names: %s", error.message);
    }
    return NULL;
}

void st_namer_expect_kernel(struct st_namer *namer)
{
    if (namer->kernel_state == ST_KERNEL_UNTRIED && namer->source.symbolizer->settings.jobs > 1 &&
        pthread_create(&namer->opener, NULL, open_kernel, namer) == 0) {
        namer->kernel_state = ST_KERNEL_OPENING;
    }
}

static struct symtrail_source *kernel_source(struct st_namer *namer)
{
    if (namer->kernel_state == ST_KERNEL_OPENING) {
        pthread_join(namer->opener, NULL);
    } else if (namer->kernel_state == ST_KERNEL_UNTRIED) {
        open_kernel(namer);
    }
    namer->kernel_state = ST_KERNEL_TRIED;
    return namer->kernel;
}

void st_namer_free(struct st_namer *namer)
{
    if (namer->kernel_state != ST_KERNEL_UNTRIED) {
        symtrail_close(kernel_source(namer));
    }
}

static bool is_on(const struct st_profile_location *location, enum side side)
{
    return !location->is_mark && location->is_kernel == (side == SIDE_KERNEL);
}

static void store_results(struct st_namer *namer, enum side side,
                          const struct symtrail_result *results)
{
    for (size_t i = namer->named; i < namer->profile->locations.count; i++) {
        struct st_profile_location *location = &namer->profile->locations.items[i];
        if (is_on(location, side)) {
            location->result = *results++;
        }
    }
}

static bool name_side(struct st_namer *namer, enum side side)
{
    const struct st_profile *profile = namer->profile;
    st_u64s addresses = {0};
    ST_VEC(struct symtrail_result) results = {0};
    bool ok = st_vec_reserve(&addresses, profile->locations.count - namer->named);
    for (size_t i = namer->named; ok && i < profile->locations.count; i++) {
        const struct st_profile_location *location = &profile->locations.items[i];
        if (is_on(location, side)) {
            addresses.items[addresses.count++] = location->is_kernel ? location->runtime_addr : i;
        }
    }

    struct symtrail_source *source = NULL;
    if (addresses.count > 0) {
        source = side == SIDE_KERNEL ? kernel_source(namer) : &namer->source;
    }
    if (source) {
        ok = st_vec_resize(&results, addresses.count) &&
             symtrail_lookup(source, addresses.items, addresses.count, 0, results.items) != -ENOMEM;
    }
    if (source && ok) {
        store_results(namer, side, results.items);
    }
    st_vec_free(&results);
    st_vec_free(&addresses);
    return ok;
}

static uint64_t kernel_symbol(struct st_namer *namer, const char *name, uint64_t fallback)
{
    uint64_t address;
    uint64_t size;
    struct symtrail_source *kernel = kernel_source(namer);
    return kernel && symtrail_find_symbol(kernel, name, &address, &size) == 0 ? address : fallback;
}

/* pprof knows the kernel by this name, which says what symbol the mapping starts at. */
static bool add_kernel_mapping(struct st_namer *namer)
{
    struct st_build_id id;
    char text[ST_BUILD_ID_TEXT_SIZE];
    st_sysfs_build_id((struct st_slice){0}, &id);
    struct st_profile_mapping mapping = {
        .start = kernel_symbol(namer, "_stext", 0),
        .end = kernel_symbol(namer, "_etext", UINT64_MAX),
        .path = "[kernel.kallsyms]_stext",
        .build_id = id.size ? st_build_id_format(&id, text) : NULL,
    };
    namer->kernel_mapping = st_profile_add_mapping(namer->profile, &mapping);
    return namer->kernel_mapping != ST_PROFILE_NONE;
}

/* Modules and BPF programs lie outside the mapping, or pprof would name them from vmlinux. */
static bool place_kernel_locations(struct st_namer *namer)
{
    struct st_profile *profile = namer->profile;
    for (size_t i = namer->named; i < profile->locations.count; i++) {
        struct st_profile_location *location = &profile->locations.items[i];
        if (!location->is_kernel) {
            continue;
        }
        if (namer->kernel_mapping == ST_PROFILE_NONE && !add_kernel_mapping(namer)) {
            return false;
        }
        const struct st_profile_mapping *text = &profile->mappings.items[namer->kernel_mapping];
        if (location->runtime_addr >= text->start && location->runtime_addr < text->end) {
            location->mapping = namer->kernel_mapping;
        }
    }
    return true;
}

bool st_name_locations(struct st_namer *namer)
{
    bool ok = !namer->symbolizes || (name_side(namer, SIDE_USER) && name_side(namer, SIDE_KERNEL));
    ok = ok && place_kernel_locations(namer);
    namer->named = namer->profile->locations.count;
    return ok;
}
