/* Moving the roots of user programs under futures of the kernel. */
#pragma once

#include "tools/async/guest/spaces.h"

/* A key of base/dict.h for a node or a struct st_future_id. */
#define ST_FUTURE_KEY(future) ST_KEY(st_slice_of((future)->type), st_key_of((future)->runtime_addr))

struct st_new_parent {
    const char *place; /* of the roots that move: those that have this very pointer */
    struct st_future_id future;
    const char *within; /* optional: the very place of the root that the future is under */
};

typedef ST_VEC(struct st_new_parent) st_new_parents;

/* The roots go after the parent's children, on call edges. They stay roots if no node is that
 * parent. */
void st_reparent(struct st_async_tree *tree, const st_new_parents *parents);
