#include "profile_data/profile.h"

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
    st_vec_free(&profile->notes);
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

static uint32_t intern(struct st_profile *profile, struct st_interner *ids, struct st_slice key)
{
    uint32_t index = st_intern(ids, &profile->arena, key);
    st_must(index != ST_NOT_INTERNED && !profile->key.failed);
    return index;
}

/* A copy that may stand in a result; NULL for an empty string. */
static const char *keep_string(struct st_profile *profile, const char *string)
{
    return string && *string ? st_must(st_text_new(&profile->arena, st_slice_of(string)))->chars
                             : NULL;
}

uint32_t st_profile_add_mapping(struct st_profile *profile,
                                const struct st_profile_mapping *mapping)
{
    uint64_t numbers[] = {mapping->start, mapping->end, mapping->file_offset};
    start_key(profile, numbers, sizeof numbers);
    add_to_key(profile, mapping->path);
    add_to_key(profile, mapping->build_id);

    uint32_t index = intern(profile, &profile->mapping_ids, st_buffer_slice(&profile->key));
    if (index == profile->mappings.count) {
        struct st_profile_mapping copy = *mapping;
        copy.path = keep_string(profile, mapping->path);
        copy.build_id = keep_string(profile, mapping->build_id);
        st_vec_add(&profile->mappings, copy);
    }
    return index;
}

static uint32_t add_location_as(struct st_profile *profile, struct st_slice key,
                                const struct st_profile_location *location)
{
    uint32_t index = intern(profile, &profile->location_ids, key);
    if (index == profile->locations.count) {
        st_vec_add(&profile->locations, *location);
    }
    return index;
}

/* The keys of the three kinds of location differ in their size. */
uint32_t st_profile_add_location(struct st_profile *profile, uint32_t mapping,
                                 uint64_t runtime_addr, bool is_kernel)
{
    uint64_t key[] = {runtime_addr, (uint64_t)mapping << 1 | is_kernel};
    struct st_profile_location location = {
        .runtime_addr = runtime_addr, .mapping = mapping, .is_kernel = is_kernel};
    return add_location_as(profile, st_key_of(key), &location);
}

uint32_t st_profile_add_distinct_location(struct st_profile *profile,
                                          const struct st_profile_location *location)
{
    uint32_t key = (uint32_t)profile->locations.count;
    return add_location_as(profile, st_key_of(key), location);
}

uint32_t st_profile_add_mark(struct st_profile *profile, const struct st_profile_reason *reason)
{
    uint64_t key = (uintptr_t)reason;
    struct st_profile_location mark = {
        .mapping = ST_PROFILE_NONE, .is_mark = true, .reason = reason};
    uint32_t index = add_location_as(profile, st_key_of(key), &mark);
    struct symtrail_result *result = &profile->locations.items[index].result;
    if (!result->symbol) {
        result->frame.function = result->symbol = keep_string(profile, "[incomplete]");
    }
    return index;
}

void st_profile_add_stack(struct st_profile *profile, const struct st_profile_stack *stack)
{
    /* The locations lead the key, so that the stored key also serves as the stack's copy. */
    start_key(profile, stack->locations, stack->depth * sizeof *stack->locations);
    st_put_bytes(&profile->key, &stack->pid, sizeof stack->pid);
    add_to_key(profile, stack->command);
    st_put_bytes(&profile->key, &stack->depth, sizeof stack->depth);

    uint32_t index = intern(profile, &profile->stack_ids, st_buffer_slice(&profile->key));
    profile->total += stack->count;
    if (index < profile->stacks.count) {
        profile->stacks.items[index].count += stack->count;
        return;
    }
    struct st_profile_stack copy = *stack;
    copy.locations = (const void *)profile->stack_ids.keys.items[index].text;
    copy.command = keep_string(profile, stack->command);
    st_vec_add(&profile->stacks, copy);
}
