/* What only the kernel knows of a process that runs: its clock, and the peers of its sockets. */
#pragma once

#include "base/map.h"
#include "target/target.h"
#include "tools/async/tree.h"

/* Its CLOCK_MONOTONIC now. It is 0 for a core, under a debugger, or in another time namespace. */
uint64_t st_async_now(const struct st_target *target);

/* All of it is private. */
struct st_async_sockets {
    const struct st_procfs *process;
    struct st_map inodes;   /* by descriptor */
    struct st_map by_inode; /* a struct st_socket for each */
    struct st_arena arena;
    pthread_t thread;
    bool has_thread;
    bool has_failed;
};

/*
 * A descriptor may be used again at any time. So list them before the process is stopped, and add
 * the peers after it has gone on: a descriptor that is the same socket both times gets its peer.
 * The second call frees what the first has made.
 */
void st_async_list_sockets(const struct st_target *target, struct st_async_sockets *sockets);
void st_async_add_peers(struct st_async_sockets *sockets, struct st_async_tree *tree);
