#include "module/names.h"

struct known_name {
    struct st_slice raw;
    const struct st_text *text;
};

void st_names_init(struct st_names *names, struct st_demangling how, struct st_arena *arena)
{
    *names = (struct st_names){.arena = arena, .how = how};
    pthread_mutex_init(&names->ada_lock, NULL);
    for (size_t i = 0; i < ST_NAME_SHARDS; i++) {
        pthread_mutex_init(&names->shards[i].lock, NULL);
    }
}

void st_names_free(struct st_names *names)
{
    st_dict_free(&names->ada_roots);
    pthread_mutex_destroy(&names->ada_lock);
    for (size_t i = 0; i < ST_NAME_SHARDS; i++) {
        st_map_free(&names->shards[i].by_hash);
        pthread_mutex_destroy(&names->shards[i].lock);
    }
}

static const struct st_text *demangled_text(struct st_names *names, const struct st_demangling *how,
                                            struct st_slice raw)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer demangled = {0};
    bool changed = st_demangle(how, raw, &demangled);
    struct st_slice name = changed ? st_buffer_slice(&demangled) : raw;
    return demangled.failed ? NULL : st_text_new(names->arena, name);
}

const struct st_text *st_demangled_name(struct st_names *names, struct st_slice raw)
{
    if (!st_has_mangled_prefix(raw) && !st_may_be_mangled(&names->how, raw)) {
        return st_text_new(names->arena, raw); /* a copy costs less than a search */
    }

    uint64_t hash = st_hash(raw);
    struct st_name_shard *shard = &names->shards[(hash >> 56) % ST_NAME_SHARDS];
    pthread_mutex_lock(&shard->lock);
    const struct known_name *known = st_map_get_pointer(&shard->by_hash, hash);
    pthread_mutex_unlock(&shard->lock);
    if (known && st_slice_equal(known->raw, raw)) {
        return known->text;
    }

    struct known_name name = {raw, demangled_text(names, &names->how, raw)};
    known = name.text ? st_arena_copy(names->arena, &name, sizeof name) : NULL;
    if (known) {
        pthread_mutex_lock(&shard->lock);
        st_map_put(&shard->by_hash, hash, (uintptr_t)known); /* it is only a cache */
        pthread_mutex_unlock(&shard->lock);
    }
    return name.text;
}

const struct st_text *st_demangled_ada_name(struct st_names *names, struct st_slice raw)
{
    struct st_demangling how = names->how;
    how.is_ada = true;
    return demangled_text(names, &how, raw);
}
