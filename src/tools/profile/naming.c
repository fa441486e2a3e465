#include "tools/profile/naming.h"

#include <inttypes.h>

#include "base/must.h"
#include "base/path.h"
#include "base/scan.h"
#include "formats/elf/notes.h"
#include "procfs/sysfs.h"
#include "symbolize/batch.h"
#include "unwind/function.h"

void st_namer_init(struct st_namer *namer, struct symtrail *symbolizer, struct st_profile *profile,
                   const struct st_segments *segments, bool symbolizes)
{
    *namer = (struct st_namer){
        .symbolizer = symbolizer,
        .profile = profile,
        .segments = segments,
        .symbolizes = symbolizes,
        .kernel_mapping = ST_PROFILE_NONE,
    };
}

void st_namer_leave_kernel(struct st_namer *namer)
{
    namer->leaves_kernel = true;
}

void st_namer_expect_kernel(struct st_namer *namer)
{
    st_kernel_opener_begin(&namer->kernel, namer->symbolizer);
}

static struct symtrail_source *kernel_source(struct st_namer *namer)
{
    struct st_error err;
    struct symtrail_source *kernel = st_kernel_opener_get(&namer->kernel, namer->symbolizer, &err);
    if (!kernel && namer->symbolizes && !namer->has_warned) {
        namer->has_warned = true;
        st_warn(&namer->symbolizer->settings.warner, "kernel frames have no names: %s",
                err.message);
    }
    return kernel;
}

void st_namer_free(struct st_namer *namer)
{
    st_kernel_opener_free(&namer->kernel);
}

static bool is_on(const struct st_profile_location *location, bool in_kernel)
{
    return !location->is_mark && !location->is_named && location->is_kernel == in_kernel;
}

/* The batch has an item for each new location in the kernel, or for each outside it. */
static void look_up(struct st_namer *namer, bool in_kernel, struct st_lookup_batch batch)
{
    ST_AUTO_FREE struct symtrail_result *results =
        st_xnew_array(struct symtrail_result, batch.count);
    st_must(st_batch_look_up(&batch, results) != -ENOMEM);
    for (size_t i = namer->named, next = 0; i < namer->profile->locations.count; i++) {
        if (is_on(&namer->profile->locations.items[i], in_kernel)) {
            *st_profile_result(namer->profile, i) = results[next++];
        }
    }
}

struct st_query st_namer_query(void *context, const struct st_profile_location *location)
{
    const struct st_namer *namer = context;
    const struct st_segment *segment =
        st_map_get_pointer(&namer->segments->by_mapping, location->mapping);
    return st_vma_query(segment ? &segment->vma : NULL, location->runtime_addr);
}

/* Code without symbols still has an unwind entry for each function, and goes by its address. */
static void name_by_unwind_entry(struct st_profile *profile, struct symtrail_result *result,
                                 const struct st_query *query)
{
    if (query->reason || result->symbol || result->frame.function ||
        result->reason == SYMTRAIL_FILE_CHANGED) {
        return;
    }
    uint64_t start = st_unwind_entry_start(query->module, query->elf_addr);
    struct st_slice file = st_base_name(st_slice_of(result->module));
    if (start && file.length > 0 && file.text[0] != '[') {
        struct st_path name;
        st_path_format(&name, "[%.*s+0x%" PRIx64 "]", (int)file.length, file.text, start);
        result->frame.function = st_profile_keep(profile, st_slice_of(name.text));
    }
}

static void name_locations(struct st_namer *namer)
{
    ST_AUTO_FREE ST_VEC(struct st_query) queries = {0};
    ST_AUTO_FREE st_u64s kernel_addrs = {0};
    for (size_t i = namer->named; i < namer->profile->locations.count; i++) {
        const struct st_profile_location *location = &namer->profile->locations.items[i];
        if (is_on(location, true)) {
            st_vec_add(&kernel_addrs, location->runtime_addr);
        } else if (is_on(location, false)) {
            st_vec_add(&queries, st_namer_query(namer, location));
        }
    }

    look_up(namer, false, st_batch_of_queries(namer->symbolizer, queries.items, queries.count));
    for (size_t i = namer->named, next = 0; next < queries.count; i++) {
        if (is_on(&namer->profile->locations.items[i], false)) {
            name_by_unwind_entry(namer->profile, st_profile_result(namer->profile, i),
                                 &queries.items[next++]);
        }
    }
    struct symtrail_source *kernel =
        kernel_addrs.count > 0 && !namer->leaves_kernel ? kernel_source(namer) : NULL;
    if (kernel) {
        look_up(namer, true,
                st_batch_of_addresses(kernel, kernel_addrs.items, kernel_addrs.count, 0));
    }
}

static uint64_t kernel_symbol(struct st_namer *namer, const char *name, uint64_t fallback)
{
    uint64_t address;
    uint64_t size;
    struct symtrail_source *kernel = kernel_source(namer);
    return kernel && symtrail_find_symbol(kernel, name, &address, &size) == 0 ? address : fallback;
}

/* pprof knows the kernel by this name, which says what symbol the mapping starts at. */
static void add_kernel_mapping(struct st_namer *namer)
{
    struct st_build_id id = {0};
    char text[ST_BUILD_ID_TEXT_SIZE];
    st_sysfs_build_id((struct st_slice){0}, &id);
    struct st_profile_mapping mapping = {
        .start = kernel_symbol(namer, "_stext", 0),
        .end = kernel_symbol(namer, "_etext", UINT64_MAX),
        .path = "[kernel.kallsyms]_stext",
        .build_id = id.size ? st_build_id_format(&id, text) : NULL,
    };
    namer->kernel_mapping = st_profile_add_mapping(namer->profile, &mapping);
}

/* Modules and BPF programs lie outside the mapping, or pprof would name them from vmlinux. */
static void place_kernel_locations(struct st_namer *namer)
{
    struct st_profile *profile = namer->profile;
    for (size_t i = namer->named; i < profile->locations.count; i++) {
        struct st_profile_location *location = &profile->locations.items[i];
        if (!location->is_kernel) {
            continue;
        }
        if (namer->kernel_mapping == ST_PROFILE_NONE) {
            add_kernel_mapping(namer);
        }
        const struct st_profile_mapping *text = &profile->mappings.items[namer->kernel_mapping];
        if (location->runtime_addr >= text->start && location->runtime_addr < text->end) {
            location->mapping = namer->kernel_mapping;
        }
    }
}

void st_name_locations(struct st_namer *namer)
{
    if (namer->symbolizes) {
        name_locations(namer);
    }
    if (!namer->leaves_kernel) {
        place_kernel_locations(namer);
    }
    namer->named = namer->profile->locations.count;
}
