#include "tools/async/live.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "procfs/sockets.h"

uint64_t st_async_now(const struct st_target *target)
{
    if (!target->procfs || !target->is_running || target->debugger) {
        return 0;
    }
    char path[ST_PROCFS_PATH_SIZE];
    struct stat ours;
    struct stat theirs;
    bool has_own_clock = stat("/proc/self/ns/time", &ours) == 0 &&
                         (stat(st_procfs_path(target->procfs, "ns/time", path), &theirs) != 0 ||
                          ours.st_ino != theirs.st_ino);
    return has_own_clock ? 0 : st_clock_ns(CLOCK_MONOTONIC);
}

void st_async_list_sockets(const struct st_target *target, struct st_map *inodes)
{
    st_must(!target->procfs || st_list_socket_inodes(target->procfs, inodes));
}

static struct st_socket *socket_for(const struct st_target *target, const struct st_map *inodes,
                                    uint64_t fd, struct st_map *sockets, struct st_arena *arena)
{
    uint64_t inode = st_map_get(inodes, fd);
    struct st_socket *socket = st_map_get_pointer(sockets, inode);
    if (!socket && inode && inode == st_socket_inode(target->procfs, fd)) {
        socket = st_must(st_arena_new(arena, struct st_socket, 1));
        st_must(st_map_put(sockets, inode, (uintptr_t)socket));
    }
    return socket;
}

void st_async_add_peers(const struct st_target *target, const struct st_map *inodes,
                        struct st_async_tree *tree)
{
    ST_CLEANUP(st_map_free) struct st_map sockets = {0};
    for (size_t i = 0; inodes->count > 0 && i < tree->nodes.count; i++) {
        for (struct st_wait *wait = tree->nodes.items[i].wait; wait && wait->kind == ST_WAIT_SOCKET;
             wait = wait->next) {
            wait->socket.peer = socket_for(target, inodes, wait->socket.fd, &sockets, &tree->arena);
        }
    }
    st_must(sockets.count == 0 || st_describe_sockets(target->procfs, &sockets, &tree->arena));
}
