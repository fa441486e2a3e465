#include "tools/async/live.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/parallel.h"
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

static void *describe_sockets(void *context)
{
    struct st_async_sockets *sockets = context;
    sockets->has_failed =
        !st_describe_sockets(sockets->process, &sockets->by_inode, &sockets->arena);
    return NULL;
}

void st_async_list_sockets(const struct st_target *target, struct st_async_sockets *sockets)
{
    *sockets = (struct st_async_sockets){target->procfs};
    st_arena_init(&sockets->arena);
    st_must(!target->procfs || st_list_socket_inodes(target->procfs, &sockets->inodes));
    for (size_t i = 0; sockets->inodes.count > 0 && i <= sockets->inodes.mask; i++) {
        uint64_t inode = sockets->inodes.entries[i].value;
        if (inode) {
            struct st_socket *socket = st_must(st_arena_new(&sockets->arena, struct st_socket, 1));
            st_must(st_map_put(&sockets->by_inode, inode, (uintptr_t)socket));
        }
    }

    /* The kernel takes milliseconds to list even a few. */
    sockets->has_thread = sockets->inodes.count > 0 &&
                          st_start_thread(&sockets->thread, NULL, describe_sockets, sockets) == 0;
    if (!sockets->has_thread) {
        describe_sockets(sockets);
    }
}

static const char *keep(struct st_async_tree *tree, const char *text)
{
    return text ? st_arena_string(&tree->arena, st_slice_of(text)) : NULL;
}

static const struct st_socket *socket_for(const struct st_async_sockets *sockets, uint64_t fd,
                                          struct st_async_tree *tree)
{
    uint64_t inode = st_map_get(&sockets->inodes, fd);
    if (!inode || inode != st_socket_inode(sockets->process, fd)) {
        return NULL;
    }
    struct st_socket socket = *(struct st_socket *)st_map_get_pointer(&sockets->by_inode, inode);
    socket.local = keep(tree, socket.local);
    socket.remote = keep(tree, socket.remote);
    return st_must(st_arena_copy(&tree->arena, &socket, sizeof socket));
}

void st_async_add_peers(struct st_async_sockets *sockets, struct st_async_tree *tree)
{
    if (sockets->has_thread) {
        pthread_join(sockets->thread, NULL);
    }
    st_must(!sockets->has_failed);
    for (size_t i = 0; sockets->inodes.count > 0 && i < tree->nodes.count; i++) {
        for (struct st_wait *wait = tree->nodes.items[i].wait; wait && wait->kind == ST_WAIT_SOCKET;
             wait = wait->next) {
            wait->socket.peer = socket_for(sockets, wait->socket.fd, tree);
        }
    }

    st_map_free(&sockets->inodes);
    st_map_free(&sockets->by_inode);
    st_arena_free(&sockets->arena);
}
