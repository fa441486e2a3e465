/* Names for the addresses of a stored profile, which may be from another day or machine. */
#include "formats/elf/notes.h"
#include "procfs/sysfs.h"
#include "symbolize/address_space.h"
#include "symbolize/batch.h"
#include "symbolize/result.h"
#include "tools/profile/input/readers.h"

#define KERNEL_PREFIX "[kernel.kallsyms]"

static bool lacks_name(const struct st_profile_location *location)
{
    return !location->is_mark && !location->reason && !location->result.symbol &&
           !st_result_has_frames(&location->result);
}

static void fill_results(struct st_profile *profile, const st_u32s *indexes,
                         struct st_lookup_batch batch)
{
    ST_AUTO_FREE struct symtrail_result *results =
        st_xnew_array(struct symtrail_result, batch.count);
    st_must(st_batch_look_up(&batch, results) != -ENOMEM);
    for (size_t i = 0; i < indexes->count; i++) {
        profile->locations.items[indexes->items[i]].result = results[i];
    }
}

static struct symtrail_source *open_same_kernel(struct st_profile_input *input,
                                                const struct st_build_id *id)
{
    struct st_build_id running;
    struct symtrail_error error;
    st_sysfs_build_id((struct st_slice){0}, &running);
    if (id->size == 0 || !st_build_id_equal(id, &running)) {
        st_profile_add_note(&input->profile, "kernel frames have no names: %s",
                            id->size ? "another kernel is running here"
                                     : "the profile has no build id for its kernel");
        return NULL;
    }

    struct symtrail_source *kernel = symtrail_open_kernel(input->symbolizer, NULL, &error);
    if (kernel) {
        st_vec_add(&input->sources, kernel);
    } else {
        st_profile_add_note(&input->profile, "kernel frames have no names: %s", error.message);
    }
    return kernel;
}

/* Modules and BPF programs may have been loaded anew, so only the kernel's own text is named. */
void st_name_stored_kernel(struct st_profile_input *input, const struct st_build_id *id,
                           const char *symbol, uint64_t address)
{
    struct st_profile *profile = &input->profile;
    ST_AUTO_FREE st_u32s indexes = {0};
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        if (profile->locations.items[i].is_kernel && lacks_name(&profile->locations.items[i])) {
            st_vec_add(&indexes, i);
        }
    }

    uint64_t now;
    uint64_t start;
    uint64_t end;
    struct symtrail_source *kernel = indexes.count ? open_same_kernel(input, id) : NULL;
    if (!kernel || !address || symtrail_find_symbol(kernel, symbol, &now, NULL) != 0 ||
        symtrail_find_symbol(kernel, "_stext", &start, NULL) != 0 ||
        symtrail_find_symbol(kernel, "_etext", &end, NULL) != 0) {
        return;
    }

    ST_AUTO_FREE st_u64s addresses = {0};
    ST_VEC_EACH (index, &indexes) {
        uint64_t moved = profile->locations.items[*index].runtime_addr - address + now;
        if (moved >= start && moved < end) {
            indexes.items[addresses.count] = *index;
            st_vec_add(&addresses, moved);
        }
    }
    indexes.count = addresses.count;
    fill_results(profile, &indexes,
                 st_batch_of_addresses(kernel, addresses.items, addresses.count, 0));
}

static void name_kernel_of(struct st_profile_input *input)
{
    ST_VEC_EACH (mapping, &input->profile.mappings) {
        struct st_build_id id;
        if (st_slice_starts(st_slice_of(mapping->path), KERNEL_PREFIX) &&
            st_build_id_parse(&id, st_slice_of(mapping->build_id))) {
            st_name_stored_kernel(input, &id, mapping->path + strlen(KERNEL_PREFIX),
                                  mapping->start);
            return;
        }
    }
}

/* Without a build id, nothing shows that the file at the path is the one that ran. */
static struct st_mapped_file *file_of(struct st_address_space *space,
                                      const struct st_profile_mapping *from)
{
    struct st_mapping mapping = {.path = st_slice_of(from->path)};
    return st_build_id_parse(&mapping.build_id, st_slice_of(from->build_id))
               ? st_must(st_address_space_file(space, &mapping))
               : NULL;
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
        if (location->is_kernel || location->mapping == ST_PROFILE_NONE || !lacks_name(location)) {
            continue;
        }
        const struct st_profile_mapping *mapping = &profile->mappings.items[location->mapping];
        struct st_mapped_file *file = file_of(space, mapping);
        if (file) {
            uint64_t file_offset = location->runtime_addr - mapping->start + mapping->file_offset;
            st_vec_add(&indexes, i);
            st_vec_add(&queries, st_query_of_file_offset(file, file_offset));
        }
    }

    fill_results(profile, &indexes,
                 st_batch_of_queries(input->symbolizer, queries.items, queries.count));
    if (opener.warns) {
        name_kernel_of(input);
    }
}
