/* deadpool forgets the permit that it has got for an object, so the object stands for it. */
#include "rust/runtimes/crate.h"

static struct st_wait_claim claim_object(struct st_member_paths *paths, struct st_rust_value object,
                                         const char *content, const char *size)
{
    struct st_rust_value pool = st_follow(paths, object, "pool*");
    if (!st_follow(paths, object, content).type) {
        return (struct st_wait_claim){0};
    }
    return (struct st_wait_claim){st_lock_key(st_follow(paths, pool, "semaphore")), 1,
                                  st_follow_peek(paths, pool, size)};
}

static struct st_wait_claim claim_managed(struct st_member_paths *paths,
                                          struct st_rust_value object)
{
    return claim_object(paths, object, "inner?", "slots.max_size");
}

static struct st_wait_claim claim_unmanaged(struct st_member_paths *paths,
                                            struct st_rust_value object)
{
    return claim_object(paths, object, "obj?", "size");
}

static const struct st_known_type types[] = {
    {"deadpool::managed", "Object", ST_REACHES_GUARD, .read_claim = claim_managed},
    {"deadpool::managed::object", "Object", ST_REACHES_GUARD, .read_claim = claim_managed},
    {"deadpool::unmanaged", "Object", ST_REACHES_GUARD, .read_claim = claim_unmanaged},
    {0},
};

const struct st_crate st_deadpool_crate = {.types = types};
