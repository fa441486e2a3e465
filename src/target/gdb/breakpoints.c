/* What we leave in a target, and how we take it out again however we end. */
#include <inttypes.h>
#include <stdio.h>

#include "target/gdb/client.h"

#define MANY_BREAKPOINTS 64    /* no debug unit has more */
#define ACKNOWLEDGEMENT_MS 100 /* closing with one unread could reset the connection */

/* A Cortex-M has its flash below this. OpenOCD may report success for a write that is lost there.
 */
#define CORTEX_M_RAM 0x20000000

static bool is_board(const struct st_gdb *gdb)
{
    return !gdb->is_qemu_system && !gdb->is_process;
}

static const char *request_for(char request[ST_GDB_REQUEST_SIZE], char command,
                               struct st_gdb_breakpoint point)
{
    snprintf(request, ST_GDB_REQUEST_SIZE, "%c%d,%" PRIx64 ",%x", command, point.is_hardware,
             point.address, point.size);
    return request;
}

static const char *detach_request(const struct st_gdb *gdb, char request[ST_GDB_REQUEST_SIZE])
{
    snprintf(request, ST_GDB_REQUEST_SIZE, gdb->process ? "D;%" PRIx64 : "D", gdb->process);
    return request;
}

static void put_wait(const struct st_gdb *gdb, struct st_buffer *words)
{
    st_put_char(words, ST_RESCUE_WAIT);
    st_put(words, gdb->link.skips_acks ? "" : "+");
}

/* QEMU stops at any byte that comes while it runs, and drops all breakpoints on a detach. */
static void update_last_words(struct st_gdb *gdb)
{
    char request[ST_GDB_REQUEST_SIZE];
    struct st_buffer words ST_CLEANUP(st_buffer_free) = {0};
    st_put_char(&words, ST_GDB_INTERRUPT);
    if (gdb->is_qemu_system) {
        st_gdb_put_packet(&words, "Qqemu.PhyMemMode:0");
    } else {
        put_wait(gdb, &words);
        ST_VEC_EACH (point, &gdb->breakpoints) {
            st_gdb_put_packet(&words, request_for(request, 'z', *point));
            put_wait(gdb, &words);
        }
    }

    st_gdb_put_packet(&words, is_board(gdb) ? "c" : detach_request(gdb, request));
    if (!words.failed) {
        st_gdb_rescue_set_words(&gdb->rescue, st_buffer_slice(&words));
    }
}

void st_gdb_leave_however_we_end(struct st_gdb *gdb)
{
    if (!gdb->rescue.pid) {
        st_gdb_rescue_start(&gdb->rescue, gdb->link.fd);
        update_last_words(gdb);
    }
}

static struct st_gdb_breakpoint *breakpoint_at(const struct st_gdb *gdb, uint64_t address)
{
    ST_VEC_EACH (point, &gdb->breakpoints) {
        if (point->address == address) {
            return point;
        }
    }
    return NULL;
}

unsigned st_gdb_breakpoint_size(const struct st_gdb *gdb, uint64_t address)
{
    const struct st_gdb_breakpoint *point = breakpoint_at(gdb, address);
    return point ? point->size : 0;
}

/* It is noted first, since a stub that stalls may have set it. */
static bool try_breakpoint(struct st_gdb *gdb, struct st_gdb_breakpoint point)
{
    char request[ST_GDB_REQUEST_SIZE];
    struct st_slice reply;
    if (!st_vec_push(&gdb->breakpoints, point)) {
        return st_gdb_link_fail(&gdb->link, ENOMEM, "out of memory");
    }
    if (gdb->is_qemu_system) {
        return st_gdb_order(gdb, request_for(request, 'Z', point));
    }

    update_last_words(gdb);
    if (!st_gdb_ask(gdb, request_for(request, 'Z', point), &reply)) {
        return false;
    }
    if (!st_slice_is(reply, "OK")) {
        gdb->breakpoints.count--;
        return false;
    }
    gdb->prefers_hardware = point.is_hardware;
    return true;
}

bool st_gdb_set_breakpoint(struct st_gdb *gdb, uint64_t address, unsigned size)
{
    bool is_in_flash = is_board(gdb) && address < CORTEX_M_RAM && st_gdb_is_cortex_m(gdb);
    struct st_gdb_breakpoint point = {address, size, is_in_flash || gdb->prefers_hardware};
    struct st_gdb_breakpoint other = {address, size, !point.is_hardware};
    if (try_breakpoint(gdb, point) ||
        (!is_in_flash && !gdb->link.has_failed && try_breakpoint(gdb, other))) {
        return true;
    }
    gdb->refused = point;
    return false;
}

bool st_gdb_clear_breakpoint(struct st_gdb *gdb, uint64_t address)
{
    char request[ST_GDB_REQUEST_SIZE];
    struct st_gdb_breakpoint *point = breakpoint_at(gdb, address);
    if (point && st_gdb_order(gdb, request_for(request, 'z', *point))) {
        *point = gdb->breakpoints.items[--gdb->breakpoints.count];
    }
    return !gdb->link.has_failed;
}

bool st_gdb_check_breakpoints(const struct st_gdb *gdb, struct st_error *err)
{
    if (!st_gdb_check(gdb, err)) {
        return false;
    }
    return !gdb->refused.size ||
           st_fail_as(err, ENOSPC,
                      "%s: the stub has run out of breakpoints: it refuses one at 0x%" PRIx64
                      " with %zu of ours set",
                      gdb->name, gdb->refused.address, gdb->breakpoints.count);
}

size_t st_gdb_count_breakpoints(struct st_gdb *gdb, uint64_t address, unsigned size)
{
    if (!is_board(gdb)) {
        return SIZE_MAX;
    }
    if (!st_gdb_set_breakpoint(gdb, address, size)) {
        return 0;
    }

    size_t count = 1;
    struct st_gdb_breakpoint next = *st_vec_last(&gdb->breakpoints);
    for (; next.is_hardware && count < MANY_BREAKPOINTS; count++) {
        next.address += sizeof(uint32_t);
        if (!try_breakpoint(gdb, next)) {
            break;
        }
    }
    for (size_t i = 0; i < count; i++) {
        st_gdb_clear_breakpoint(gdb, address + i * sizeof(uint32_t));
    }
    return next.is_hardware && count < MANY_BREAKPOINTS ? count : SIZE_MAX;
}

bool st_gdb_leave(struct st_gdb *gdb)
{
    char request[ST_GDB_REQUEST_SIZE];
    struct st_gdb_stop stop;
    bool ok = !gdb->is_running || st_gdb_interrupt(gdb, &stop);
    while (ok && gdb->breakpoints.count > 0) {
        ok = st_gdb_clear_breakpoint(gdb, st_vec_last(&gdb->breakpoints)->address);
    }

    /* A board's debug probe leaves the harts halted on a detach. */
    if (is_board(gdb)) {
        return ok && st_gdb_continue(gdb) && st_gdb_wait(gdb, ACKNOWLEDGEMENT_MS, &stop);
    }
    return ok && st_gdb_use_physical(gdb, false) &&
           st_gdb_order(gdb, detach_request(gdb, request)) && st_gdb_collect_owed(gdb);
}
