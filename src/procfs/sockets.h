/* The sockets of a running process, by their descriptors. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "procfs/procfs.h"

struct st_socket {
    const char *local; /* "127.0.0.1:80", "[::1]:80" or a path. Either may be NULL */
    const char *remote;
    uint64_t unsent; /* bytes in the kernel's queues */
    uint64_t unread;
};

/* The inode of the socket that a descriptor is now, or 0. */
uint64_t st_socket_inode(const struct st_procfs *process, uint64_t fd);

/* Maps each descriptor that is a socket to its inode. False only when memory is out. */
bool st_list_socket_inodes(const struct st_procfs *process, struct st_map *inodes);

/*
 * `sockets` maps inodes to a struct st_socket each. It fills those that the process's network
 * namespace lists as TCP, UDP or Unix, with strings in the arena. False only when memory is out.
 */
bool st_describe_sockets(const struct st_procfs *process, const struct st_map *sockets,
                         struct st_arena *arena);
