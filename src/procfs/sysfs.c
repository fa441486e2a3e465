#include "procfs/sysfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/map.h"
#include "base/path.h"
#include "base/scan.h"
#include "formats/elf/notes.h"

#define NOTE_ALIGNMENT 4

void st_sysfs_build_id(struct st_slice module, struct st_build_id *id)
{
    struct st_path path;
    struct st_error ignored;
    ST_AUTO_FREE st_bytes notes = {0};
    id->size = 0;
    if (module.length > 0) {
        st_path_format(&path, "/sys/module/%.*s/notes/.note.gnu.build-id", (int)module.length,
                       module.text);
    }
    if (st_read_whole(module.length ? path.text : "/sys/kernel/notes", ST_MIB, &notes, &ignored)) {
        bool big_endian = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
        st_notes_find_build_id(st_cursor_over(notes.items, notes.count, big_endian), NOTE_ALIGNMENT,
                               id);
    }
}

int st_sysfs_open_events(void)
{
    return open("/sys/kernel/uevent_seqnum", O_RDONLY | O_CLOEXEC);
}

uint64_t st_sysfs_count_events(int fd)
{
    char text[32 + ST_SLACK] = {0};
    ssize_t length = pread(fd, text, sizeof text - ST_SLACK, 0);
    uint64_t count = 0;
    st_scan_decimal(&(struct st_slice){text, length > 0 ? (size_t)length : 0}, &count);
    return count;
}

/* A module that is loaded again gets a folder with a new inode. */
uint64_t st_sysfs_hash_modules(void)
{
    DIR *folder = opendir("/sys/module");
    if (!folder) {
        return 0;
    }
    uint64_t hash = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        hash += st_hash(st_slice_of(entry->d_name)) * (2 * entry->d_ino + 1);
    }
    closedir(folder);
    return hash;
}
