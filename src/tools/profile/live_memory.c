#include "tools/profile/live_memory.h"

#include <sys/uio.h>

#include "base/path.h"
#include "base/scan.h"
#include "io/file.h"

static bool read_remote(uint32_t tid, uint64_t runtime_addr, void *to, size_t size)
{
    struct iovec here = {to, size};
    struct iovec there = {(void *)(uintptr_t)runtime_addr, size};
    return process_vm_readv((pid_t)tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

enum st_memory_status st_live_read(struct st_live_memory *live, uint64_t runtime_addr, void *to,
                                   size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t offset = (runtime_addr + done) % ST_LIVE_PAGE;
        size_t part = st_min(size - done, ST_LIVE_PAGE - offset);
        uint64_t page_addr = runtime_addr + done - offset;
        if (page_addr != live->page_addr) {
            bool ok = read_remote(live->tid, page_addr, live->page, ST_LIVE_PAGE);
            live->page_addr = ok ? page_addr : 0;
        }
        if (!live->page_addr) {
            return ST_MEMORY_NOT_SAVED;
        }
        memcpy((uint8_t *)to + done, live->page + offset, part);
        done += part;
    }
    return ST_MEMORY_READ;
}

void st_live_touch(uint32_t tid, uint64_t from, uint64_t to)
{
    uint8_t byte;
    uint64_t page_addr = from - from % ST_LIVE_PAGE;
    while (page_addr <= to && read_remote(tid, page_addr, &byte, sizeof byte)) {
        page_addr += ST_LIVE_PAGE;
    }
}

/* The file says "running", or ends in the two numbers. */
bool st_read_blocked_registers(uint32_t pid, uint32_t tid, const struct st_arch *arch,
                               struct st_registers *registers)
{
    struct st_path path;
    struct st_error ignored;
    ST_AUTO_FREE st_bytes text = {0};
    st_path_format(&path, "/proc/%u/task/%u/syscall", pid, tid);
    if (!st_read_whole(path.text, ST_KIB, &text, &ignored)) {
        return false;
    }

    struct st_slice line = st_slice_trim((struct st_slice){(const char *)text.items, text.count});
    struct st_slice words[2] = {0};
    while (line.length > 0) {
        words[0] = words[1];
        words[1] = st_scan_word(&line);
    }

    uint64_t sp;
    *registers = (struct st_registers){0};
    if (!words[0].text || !st_scan_hex(&words[0], &sp) || !st_scan_hex(&words[1], &registers->pc)) {
        return false;
    }
    st_register_set(registers, arch->sp, sp);
    return registers->pc != 0;
}
