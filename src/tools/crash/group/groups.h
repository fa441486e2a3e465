/*
 * A run's crashes, counted by signature. A group keeps only its first few crashes' names, so memory
 * follows the number of groups and causes. Any thread may add, and their order makes no difference.
 */
#pragma once

#include "base/buffer.h"
#include "base/dict.h"
#include "tools/crash/model.h"

struct st_groups {
    size_t crash_count;

    /* The rest is private. */
    pthread_mutex_t lock;
    struct st_dict by_signature;
    struct st_dict causes; /* from a group's index and a cause to its number in that group */
    ST_VEC(struct st_group) list;
    struct st_arena arena;
};

void st_groups_init(struct st_groups *groups);
void st_groups_free(struct st_groups *groups);

/* The name of the crash's input must outlive the groups. */
void st_groups_add(struct st_groups *groups, const struct st_crash *crash, size_t input_index);

/* As text, the most frequent first. No crash can be added afterwards. */
void st_put_groups(struct st_buffer *out, struct st_groups *groups);
