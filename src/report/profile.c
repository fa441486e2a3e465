#include "report/profile.h"

#include "base/text.h"

void st_profile_init(struct st_profile *profile)
{
    *profile = (struct st_profile){.unit = "samples"};
    st_arena_init(&profile->arena);
}

void st_profile_free(struct st_profile *profile)
{
    st_vec_free(&profile->mappings);
    st_vec_free(&profile->locations);
    st_vec_free(&profile->stacks);
    st_interner_free(&profile->mapping_ids);
    st_interner_free(&profile->location_ids);
    st_interner_free(&profile->stack_ids);
    st_buffer_free(&profile->key);
    st_arena_free(&profile->arena);
}

static void start_key(struct st_profile *profile, const void *bytes, size_t size)
{
    st_buffer_clear(&profile->key);
    st_put_bytes(&profile->key, bytes, size);
}

static void add_to_key(struct st_profile *profile, const char *string)
{
    st_put(&profile->key, string ? string : "");
    st_put_char(&profile->key, '\0');
}

static uint32_t finish_key(struct st_profile *profile, struct st_interner *ids)
{
    return profile->key.failed ? ST_PROFILE_NONE
                               : st_intern(ids, &profile->arena, st_buffer_slice(&profile->key));
}

/* Replaces a string by a text of the profile's own, and an empty one by NULL. */
static bool keep_string(struct st_profile *profile, const char **string)
{
    struct st_slice content = st_slice_of(*string);
    *string = content.length ? st_text_new(&profile->arena, content) : NULL;
    return *string || !content.length;
}

uint32_t st_profile_add_mapping(struct st_profile *profile,
                                const struct st_profile_mapping *mapping)
{
    uint64_t numbers[] = {mapping->start, mapping->end, mapping->file_offset};
    start_key(profile, numbers, sizeof numbers);
    add_to_key(profile, mapping->path);
    add_to_key(profile, mapping->build_id);
    if (!st_vec_reserve(&profile->mappings, 1)) {
        return ST_PROFILE_NONE;
    }

    uint32_t index = finish_key(profile, &profile->mapping_ids);
    if (index != profile->mappings.count) {
        return index;
    }
    struct st_profile_mapping copy = *mapping;
    bool has_path = keep_string(profile, &copy.path);
    bool has_build_id = keep_string(profile, &copy.build_id);
    profile->mappings.items[profile->mappings.count++] = copy;
    return has_path && has_build_id ? index : ST_PROFILE_NONE;
}

uint32_t st_profile_add_location(struct st_profile *profile, uint32_t mapping,
                                 uint64_t runtime_addr, bool is_kernel)
{
    if (!st_vec_reserve(&profile->locations, 1)) {
        return ST_PROFILE_NONE;
    }

    uint64_t key[] = {runtime_addr, (uint64_t)mapping << 1 | is_kernel};
    uint32_t index = st_intern(&profile->location_ids, &profile->arena, st_key_of(key));
    if (index == profile->locations.count) {
        profile->locations.items[profile->locations.count++] = (struct st_profile_location){
            .runtime_addr = runtime_addr, .mapping = mapping, .is_kernel = is_kernel};
    }
    return index;
}

bool st_profile_add_stack(struct st_profile *profile, const struct st_profile_stack *stack)
{
    /* The locations lead the key, so that the stored key also serves as the stack's copy. */
    start_key(profile, stack->locations, stack->depth * sizeof *stack->locations);
    st_put_bytes(&profile->key, &stack->pid, sizeof stack->pid);
    add_to_key(profile, stack->command);
    st_put_bytes(&profile->key, &stack->depth, sizeof stack->depth);
    if (!st_vec_reserve(&profile->stacks, 1)) {
        return false;
    }

    uint32_t index = finish_key(profile, &profile->stack_ids);
    if (index == ST_PROFILE_NONE) {
        return false;
    }
    profile->total += stack->count;
    if (index < profile->stacks.count) {
        profile->stacks.items[index].count += stack->count;
        return true;
    }
    struct st_profile_stack *copy = &profile->stacks.items[profile->stacks.count++];
    *copy = *stack;
    copy->locations = (const void *)profile->stack_ids.keys.items[index].text;
    return keep_string(profile, &copy->command);
}
