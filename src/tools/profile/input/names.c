/* Names for the addresses of a stored profile, which may be from another day or machine. */
#include "formats/elf/notes.h"
#include "symbolize/address_space.h"
#include "symbolize/batch.h"
#include "symbolize/kernel/kernel.h"
#include "symbolize/result.h"
#include "tools/profile/input/readers.h"

static bool lacks_name(const struct st_profile_location *location)
{
    return !location->is_mark && !location->reason && !location->result->symbol &&
           !st_result_has_frames(location->result);
}

static void fill_results(struct st_profile *profile, const st_u32s *indexes,
                         struct st_lookup_batch batch)
{
    ST_AUTO_FREE struct symtrail_result *results =
        st_xnew_array(struct symtrail_result, batch.count);
    st_must(st_batch_look_up(&batch, results) != -ENOMEM);
    for (size_t i = 0; i < indexes->count; i++) {
        *st_profile_result(profile, indexes->items[i]) = results[i];
    }
}

/*
 * Sets *slide to how far the kernel has moved since, as it does at each boot. Without a build id,
 * it must start and end where it did.
 */
static struct symtrail_source *open_same_kernel(struct st_profile_input *input,
                                                const struct st_profile_mapping *mapping,
                                                uint64_t *slide, struct st_error *err)
{
    struct st_build_id id;
    bool has_id = st_build_id_parse(&id, st_slice_of(mapping->build_id));
    if (has_id && !input->kernel.saved_list && !st_is_running_kernel(&id)) {
        st_fail(err, "another kernel is running here");
        return NULL;
    }
    struct symtrail_source *kernel = st_kernel_opener_get(&input->kernel, input->symbolizer, err);
    if (!kernel) {
        return NULL;
    }

    uint64_t start;
    uint64_t end;
    if (symtrail_find_symbol(kernel, mapping->path + strlen(ST_KERNEL_MAPPING), &start, NULL) ||
        symtrail_find_symbol(kernel, "_etext", &end, NULL) ||
        (!has_id && (start != mapping->start || end != mapping->end))) {
        st_fail(err, "nothing shows that the kernel here is the one that ran");
        return NULL;
    }
    *slide = start - mapping->start;
    return kernel;
}

/* Modules and BPF programs may have been loaded anew, so only the kernel's own code is named. */
void st_name_stored_kernel(struct st_profile_input *input)
{
    struct st_profile *profile = &input->profile;
    const struct st_profile_mapping *mapping = NULL;
    ST_VEC_EACH (each, &profile->mappings) {
        if (each->start && st_slice_starts(st_slice_of(each->path), ST_KERNEL_MAPPING)) {
            mapping = each;
        }
    }

    struct st_error err;
    uint64_t slide;
    struct symtrail_source *kernel =
        mapping ? open_same_kernel(input, mapping, &slide, &err) : NULL;
    if (!kernel) {
        if (mapping) {
            st_profile_add_note(profile, "kernel frames have no names: %s", err.message);
        }
        return;
    }

    ST_AUTO_FREE st_u32s indexes = {0};
    ST_AUTO_FREE st_u64s addresses = {0};
    ST_VEC_EACH (location, &profile->locations) {
        if (location->mapping == mapping - profile->mappings.items && lacks_name(location)) {
            st_vec_add(&indexes, (uint32_t)(location - profile->locations.items));
            st_vec_add(&addresses, location->runtime_addr + slide);
        }
    }
    fill_results(profile, &indexes,
                 st_batch_of_addresses(kernel, addresses.items, addresses.count, 0));
}

bool st_query_by_build_id(struct st_address_space *space, const struct st_profile *profile,
                          const struct st_profile_location *location, struct st_query *query)
{
    if (location->is_kernel || location->mapping == ST_PROFILE_NONE) {
        return false;
    }
    const struct st_profile_mapping *from = &profile->mappings.items[location->mapping];
    struct st_mapping mapping = {.path = st_slice_of(from->path)};
    if (!st_build_id_parse(&mapping.build_id, st_slice_of(from->build_id))) {
        return false;
    }
    *query = st_query_of_file_offset(st_must(st_address_space_file(space, &mapping)),
                                     location->runtime_addr - from->start + from->file_offset);
    return true;
}

static bool has_names(const struct st_profile *profile)
{
    ST_VEC_EACH (location, &profile->locations) {
        if (!location->is_mark && !location->reason && !lacks_name(location)) {
            return true;
        }
    }
    return false;
}

void st_name_stored_locations(struct st_profile_input *input)
{
    struct st_error ignored;
    struct st_profile *profile = &input->profile;
    struct st_file_opener opener = {.warns = !has_names(profile)};
    struct st_address_space *space =
        st_must(st_address_space_new(input->symbolizer, &opener, &ignored));
    st_vec_add(&input->sources, &space->source);

    ST_AUTO_FREE st_u32s indexes = {0};
    ST_AUTO_FREE ST_VEC(struct st_query) queries = {0};
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct st_profile_location *location = &profile->locations.items[i];
        struct st_query query;
        if (lacks_name(location) && st_query_by_build_id(space, profile, location, &query)) {
            st_vec_add(&indexes, i);
            st_vec_add(&queries, query);
        }
    }

    fill_results(profile, &indexes,
                 st_batch_of_queries(input->symbolizer, queries.items, queries.count));
    if (opener.warns) {
        st_name_stored_kernel(input);
    }
}
