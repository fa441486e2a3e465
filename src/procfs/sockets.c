/* The tables are those of proc_net(5). */
#include "procfs/sockets.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/scan.h"
#include "io/lines.h"

#define HEX_DIGITS_OF_WORD 8

static uint64_t inode_at(int folder, const char *path)
{
    char link[sizeof "socket:[18446744073709551615]" + ST_SLACK] = {0};
    ssize_t length = readlinkat(folder, path, link, sizeof link - ST_SLACK);
    struct st_slice text = {link, length < 0 ? 0 : (size_t)length};
    uint64_t inode;
    return st_scan_literal(&text, "socket:[") && st_scan_decimal(&text, &inode) ? inode : 0;
}

uint64_t st_socket_inode(const struct st_procfs *process, uint64_t fd)
{
    char name[sizeof "fd/4294967295"];
    char path[ST_PROCFS_PATH_SIZE];
    snprintf(name, sizeof name, "fd/%" PRIu32, (uint32_t)fd);
    return inode_at(AT_FDCWD, st_procfs_path(process, name, path));
}

bool st_list_socket_inodes(const struct st_procfs *process, struct st_map *inodes)
{
    char path[ST_PROCFS_PATH_SIZE];
    DIR *folder = opendir(st_procfs_path(process, "fd", path));
    bool ok = true;
    for (const struct dirent *entry; ok && folder && (entry = readdir(folder));) {
        uint64_t inode = inode_at(dirfd(folder), entry->d_name);
        ok = !inode || st_map_put(inodes, strtoull(entry->d_name, NULL, 10), inode);
    }
    if (folder) {
        closedir(folder);
    }
    return ok;
}

static bool keep(struct st_arena *arena, struct st_slice text, const char **out)
{
    char *kept = st_arena_alloc(arena, text.length + 1 + ST_SLACK);
    if (kept) {
        memcpy(kept, text.text, text.length);
        kept[text.length] = '\0';
    }
    *out = kept;
    return kept != NULL;
}

/* "0100007F:0050". Each word of the address is written as a number of this machine. */
static bool take_endpoint(struct st_slice text, struct st_arena *arena, const char **out)
{
    uint32_t words[4] = {0};
    struct st_slice digits = st_scan_until(&text, ':');
    size_t count = st_min(digits.length / HEX_DIGITS_OF_WORD, ST_COUNT(words));
    uint64_t number;
    for (size_t i = 0; i < count; i++) {
        char word[HEX_DIGITS_OF_WORD + 1] = {0};
        memcpy(word, digits.text + i * HEX_DIGITS_OF_WORD, HEX_DIGITS_OF_WORD);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    if (!st_scan_hex(&text, &number) || number == 0) {
        return true;
    }

    char address[INET6_ADDRSTRLEN];
    char endpoint[sizeof address + sizeof "[]:65535"];
    inet_ntop(count == 1 ? AF_INET : AF_INET6, words, address, sizeof address);
    snprintf(endpoint, sizeof endpoint, count == 1 ? "%s:%u" : "[%s]:%u", address,
             (uint16_t)number);
    return keep(arena, st_slice_of(endpoint), out);
}

static bool take_line(struct st_slice line, bool is_unix, const struct st_map *sockets,
                      struct st_arena *arena, size_t *found)
{
    enum {
        LOCAL = 1,
        REMOTE,
        QUEUES = 4,
        UNIX_INODE = 6,
        INODE = 9
    };
    struct st_slice fields[INODE + 1];
    size_t last = is_unix ? UNIX_INODE : INODE;
    for (size_t i = 0; i <= last; i++) {
        st_scan_blanks(&line);
        fields[i] = st_scan_word(&line);
    }
    uint64_t inode;
    struct st_socket *socket =
        st_scan_decimal(&fields[last], &inode) ? st_map_get_pointer(sockets, inode) : NULL;
    if (!socket) {
        return true;
    }

    ++*found;
    if (is_unix) {
        st_scan_blanks(&line);
        return line.length == 0 || keep(arena, line, &socket->local);
    }
    struct st_slice unsent = st_scan_until(&fields[QUEUES], ':');
    st_scan_hex(&unsent, &socket->unsent);
    st_scan_hex(&fields[QUEUES], &socket->unread);
    return take_endpoint(fields[LOCAL], arena, &socket->local) &&
           take_endpoint(fields[REMOTE], arena, &socket->remote);
}

/* The kernel walks a large hash table for each, so reading ends once all are found. */
bool st_describe_sockets(const struct st_procfs *process, const struct st_map *sockets,
                         struct st_arena *arena)
{
    static const char *const tables[] = {"net/unix", "net/tcp", "net/tcp6", "net/udp", "net/udp6"};
    size_t found = 0;
    bool ok = true;
    for (size_t i = 0; ok && found < sockets->count && i < ST_COUNT(tables); i++) {
        char path[ST_PROCFS_PATH_SIZE];
        int fd = open(st_procfs_path(process, tables[i], path), O_RDONLY | O_CLOEXEC);
        if (fd < 0) {
            continue;
        }
        struct st_lines lines;
        struct st_slice line;
        struct st_error ignored;
        st_lines_init(&lines, fd);
        while (ok && found < sockets->count &&
               st_lines_next(&lines, true, &line, &ignored) == ST_LINE) {
            ok = take_line(line, strcmp(tables[i], "net/unix") == 0, sockets, arena, &found);
        }
        st_lines_free(&lines);
        close(fd);
    }
    return ok;
}
