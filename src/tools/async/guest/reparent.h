/* Private to the session: moving the roots of user programs under futures of the kernel. */
#pragma once

#include "base/dict.h"
#include "tools/async/tree.h"

/* A child may have its parent's address, so a future is known by its type too. */
#define ST_FUTURE_KEY(type, runtime_addr) ST_KEY(st_slice_of(type), st_key_of(runtime_addr))

struct st_adoption {
    const char *place; /* the roots that have this very pointer as their place */
    const char *parent_type;
    uint64_t parent_addr;
};

typedef ST_VEC(struct st_adoption) st_adoptions;

/*
 * The roots go after the parent's children, on call edges. They stay roots if no node is that
 * parent. False when memory is out.
 */
bool st_reparent(struct st_async_tree *tree, const st_adoptions *adoptions);
