#include "target/gdb/remote.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/scan.h"
#include "target/gdb/client.h"

#define DEFAULT_PACKET_SIZE 400
#define MIN_PACKET_SIZE 128
#define MAX_PACKET_SIZE (64 * ST_KIB)
#define PACKET_OVERHEAD 48 /* the frame, and a command with an address and a size */
#define REQUEST_SIZE ST_GDB_REQUEST_SIZE

/* GDB offers more, but a stub needs none of it. The gdbstub crate hangs up on an empty list. */
#define SUPPORTED "qSupported:hwbreak+"

/* Data has an even number of digits. */
static bool is_refusal(struct st_slice reply)
{
    return st_slice_starts(reply, "E.") || (st_slice_starts(reply, "E") && reply.length == 3);
}

bool st_gdb_collect_owed(struct st_gdb *gdb)
{
    size_t count = gdb->owed_count;
    gdb->owed_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct st_slice reply;
        if (!st_gdb_link_receive_answer(&gdb->link, gdb->owed[i], &reply)) {
            return false;
        }
        if (!st_slice_is(reply, "OK")) {
            return st_gdb_link_refuse(&gdb->link, gdb->owed[i], reply);
        }
    }
    return !gdb->link.has_failed;
}

static bool receive(struct st_gdb *gdb, const char *request, struct st_slice *reply)
{
    return st_gdb_collect_owed(gdb) && st_gdb_link_receive_answer(&gdb->link, request, reply);
}

/* The next packet of any kind. */
static bool receive_any(struct st_gdb *gdb, const char *request, struct st_slice *reply)
{
    return st_gdb_collect_owed(gdb) && st_gdb_link_receive(&gdb->link, request, reply);
}

bool st_gdb_ask(struct st_gdb *gdb, const char *request, struct st_slice *reply)
{
    *reply = st_slice_of("");
    st_gdb_link_post(&gdb->link, request);
    return receive(gdb, request, reply);
}

bool st_gdb_order(struct st_gdb *gdb, const char *request)
{
    st_gdb_link_post(&gdb->link, request);
    snprintf(gdb->owed[gdb->owed_count++], REQUEST_SIZE, "%s", request);
    return gdb->is_qemu_system && gdb->owed_count < ST_GDB_MAX_OWED ? !gdb->link.has_failed
                                                                    : st_gdb_collect_owed(gdb);
}

/* The request in gdb->request so far, followed by bytes in hex. Without memory, the link fails. */
static const char *with_hex(struct st_gdb *gdb, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        st_put_hex(&gdb->request, ((const uint8_t *)bytes)[i], 2);
    }
    const char *request = st_buffer_string(&gdb->request);
    if (!request) {
        st_gdb_link_fail(&gdb->link, ENOMEM, "out of memory");
    }
    return request ? request : "";
}

/* A stub writes x for the digits of a register that it cannot read. */
static bool decode_hex(struct st_slice digits, void *to, size_t size)
{
    if (digits.length / 2 < size) {
        return false;
    }
    for (size_t i = 0; i < size; i++) {
        unsigned high = st_hex_digits[(uint8_t)digits.text[2 * i]];
        unsigned low = st_hex_digits[(uint8_t)digits.text[2 * i + 1]];
        if (!(high && low) && memcmp(digits.text + 2 * i, "xx", 2) != 0) {
            return false;
        }
        ((uint8_t *)to)[i] = high ? (uint8_t)((high - 1) << 4 | (low - 1)) : 0;
    }
    return true;
}

/* A thread is its process in the high half, if the stub names one, and its id in the low half. */
static bool scan_thread(struct st_gdb *gdb, struct st_slice in, uint64_t *thread)
{
    uint64_t process = 0;
    if (st_scan_literal(&in, "p") && !(st_scan_hex(&in, &process) && st_scan_literal(&in, "."))) {
        return false;
    }
    if (!st_scan_hex(&in, thread) || in.length || (*thread | process) > UINT32_MAX) {
        return false;
    }
    *thread |= process << 32;
    gdb->process = process;
    return true;
}

static const char *for_thread(char request[REQUEST_SIZE], const char *command, uint64_t thread)
{
    if (thread >> 32) {
        snprintf(request, REQUEST_SIZE, "%sp%x.%x", command, (unsigned)(thread >> 32),
                 (unsigned)thread);
    } else {
        snprintf(request, REQUEST_SIZE, "%s%x", command, (unsigned)thread);
    }
    return request;
}

static bool parse_stop(struct st_gdb *gdb, struct st_slice in, struct st_gdb_stop *stop)
{
    uint8_t code;
    if (in.length < 3 || !in.text[0] || !strchr("STWX", in.text[0]) ||
        !decode_hex((struct st_slice){in.text + 1, 2}, &code, 1)) {
        return false;
    }
    char kind = in.text[0];
    *stop = (struct st_gdb_stop){ST_GDB_STOPPED, code, 0};
    if (kind == 'W' || kind == 'X') {
        stop->event = kind == 'W' ? ST_GDB_EXITED : ST_GDB_KILLED;
    }
    st_scan_drop(&in, 3);
    while (kind == 'T' && in.length) {
        struct st_slice field = st_scan_until(&in, ';');
        if (st_scan_literal(&field, "thread:") && !scan_thread(gdb, field, &stop->thread)) {
            return false;
        }
    }
    gdb->selected = stop->thread;
    gdb->is_running = false;
    return true;
}

/* Reads one packet of a running target. Its console output leaves it running. */
static bool read_event(struct st_gdb *gdb, const char *request, struct st_gdb_stop *stop)
{
    struct st_slice reply;
    *stop = (struct st_gdb_stop){.event = ST_GDB_RUNNING};
    if (!receive_any(gdb, request, &reply)) {
        return false;
    }
    return (st_slice_starts(reply, "O") && !st_slice_is(reply, "OK")) ||
           parse_stop(gdb, reply, stop) || st_gdb_link_refuse(&gdb->link, request, reply);
}

static bool await_stop(struct st_gdb *gdb, const char *request, struct st_gdb_stop *stop)
{
    uint64_t deadline = st_clock_ns(CLOCK_MONOTONIC) + gdb->link.timeout_ms * ST_NS_PER_MS;
    while (read_event(gdb, request, stop) && stop->event == ST_GDB_RUNNING) {
        if (st_clock_ns(CLOCK_MONOTONIC) > deadline) {
            return st_gdb_link_fail(&gdb->link, ETIMEDOUT, "the target did not stop in %g s",
                                    gdb->link.timeout_ms / 1e3);
        }
    }
    return !gdb->link.has_failed;
}

static bool has_feature(struct st_slice features, const char *name, struct st_slice *rest)
{
    while (features.length) {
        *rest = st_scan_until(&features, ';');
        if (st_scan_literal(rest, name)) {
            return true;
        }
    }
    return false;
}

static bool read_features(struct st_gdb *gdb)
{
    struct st_slice reply;
    struct st_slice rest;
    st_gdb_link_post(&gdb->link, SUPPORTED);
    if (!receive(gdb, "qSupported", &reply)) {
        return false;
    }
    uint64_t size = DEFAULT_PACKET_SIZE;
    if (has_feature(reply, "PacketSize=", &rest) && !st_scan_hex(&rest, &size)) {
        return st_gdb_link_refuse(&gdb->link, "qSupported", reply);
    }
    gdb->piece_size =
        (st_min(st_max(size, MIN_PACKET_SIZE), MAX_PACKET_SIZE) - PACKET_OVERHEAD) / 2;

    gdb->is_process = has_feature(reply, "qXfer:auxv:read+", &rest);
    bool has_description = has_feature(reply, "qXfer:features:read+", &rest);
    if (has_feature(reply, "QStartNoAckMode+", &rest) &&
        st_gdb_ask(gdb, "QStartNoAckMode", &reply) && st_slice_is(reply, "OK")) {
        gdb->link.skips_acks = true;
    }
    if (st_gdb_ask(gdb, "qqemu.Supported", &reply) && has_feature(reply, "PhyMemMode", &rest)) {
        gdb->is_qemu_system = true;
        gdb->link.skips_acks = true;
        st_gdb_order(gdb, "Qqemu.PhyMemMode:0"); /* it outlasts a connection */
    }
    return st_gdb_collect_owed(gdb) &&
           (!has_description ||
            st_gdb_describe(&gdb->link, gdb->piece_size, &gdb->arena, &gdb->description));
}

static bool shake_hands(struct st_gdb *gdb)
{
    struct st_slice reply;
    struct st_gdb_stop stop;
    if (!read_features(gdb) || !st_gdb_ask(gdb, "vCont?", &reply)) {
        return false;
    }
    gdb->has_vcont = st_slice_starts(reply, "vCont") && memchr(reply.text, 's', reply.length);

    st_gdb_link_post(&gdb->link, "?");
    if (!await_stop(gdb, "?", &stop)) {
        return false;
    }
    gdb->has_threads = stop.thread != 0;
    gdb->selected = 0;
    return stop.event == ST_GDB_STOPPED ||
           st_gdb_link_fail(&gdb->link, ESRCH, "the target has exited");
}

/* A stub that has answered before has halted its target. It may read this once it recovers. */
static void resume_if_stalled(struct st_gdb *gdb)
{
    if (gdb->link.failure.code == ETIMEDOUT && gdb->link.packet_count > 1) {
        st_gdb_rescue_start(&gdb->rescue, gdb->link.fd);
        st_gdb_rescue_set_words(&gdb->rescue, st_slice_of("+$c#63"));
    }
}

struct st_gdb *st_gdb_adopt(int fd, const char *name, unsigned timeout_ms, struct st_error *err)
{
    struct st_gdb *gdb = calloc(1, sizeof *gdb + strlen(name) + 1);
    if (!gdb) {
        close(fd);
        (void)st_fail_memory(err);
        return NULL;
    }
    gdb->link.fd = fd;
    gdb->link.name = memcpy(gdb->name, name, strlen(name) + 1);
    gdb->link.timeout_ms = timeout_ms;
    st_arena_init(&gdb->arena);
    if (!shake_hands(gdb)) {
        resume_if_stalled(gdb);
        st_gdb_check(gdb, err);
        st_gdb_close(gdb);
        return NULL;
    }
    return gdb;
}

struct st_gdb *st_gdb_connect(const char *address, unsigned timeout_ms, struct st_error *err)
{
    int fd = st_gdb_dial(address, timeout_ms, err);
    return fd < 0 ? NULL : st_gdb_adopt(fd, address, timeout_ms, err);
}

void st_gdb_close(struct st_gdb *gdb)
{
    if (gdb) {
        st_gdb_rescue_end(&gdb->rescue, gdb->link.has_failed);
        st_gdb_link_close(&gdb->link);
        st_vec_free(&gdb->description.registers);
        st_vec_free(&gdb->breakpoints);
        st_buffer_free(&gdb->request);
        st_arena_free(&gdb->arena);
        free(gdb);
    }
}

bool st_gdb_check(const struct st_gdb *gdb, struct st_error *err)
{
    if (gdb->link.has_failed) {
        *err = gdb->link.failure;
    }
    return !gdb->link.has_failed;
}

bool st_gdb_monitor(struct st_gdb *gdb, const char *command, struct st_buffer *out)
{
    struct st_slice reply;
    size_t limit = out->bytes.count + ST_GDB_MAX_REPLY;
    st_buffer_clear(&gdb->request);
    st_put(&gdb->request, "qRcmd,");
    st_gdb_link_post(&gdb->link, with_hex(gdb, command, strlen(command)));
    bool ok = receive_any(gdb, "qRcmd", &reply);
    while (ok && !st_slice_is(reply, "OK") && st_scan_literal(&reply, "O")) {
        size_t size = reply.length / 2;
        char *room = st_buffer_room(out, size);
        if (!room || size == 0 || out->bytes.count > limit || !decode_hex(reply, room, size)) {
            return st_gdb_link_refuse(&gdb->link, "qRcmd", reply);
        }
        st_buffer_keep(out, room + size);
        ok = receive_any(gdb, "qRcmd", &reply);
    }
    return ok;
}

const char *st_gdb_architecture(const struct st_gdb *gdb)
{
    return gdb->description.architecture ? gdb->description.architecture : "";
}

const struct st_gdb_register *st_gdb_register_named(const struct st_gdb *gdb, const char *name)
{
    ST_VEC_EACH (candidate, &gdb->description.registers) {
        if (strcasecmp(candidate->name, name) == 0) {
            return candidate;
        }
    }
    return NULL;
}

bool st_gdb_is_cortex_m(const struct st_gdb *gdb)
{
    return st_gdb_register_named(gdb, "xpsr");
}

bool st_gdb_threads(struct st_gdb *gdb, st_u64s *threads)
{
    struct st_slice reply;
    threads->count = 0;
    for (const char *request = "qfThreadInfo"; st_gdb_ask(gdb, request, &reply);
         request = "qsThreadInfo") {
        if (reply.length == 0 || st_slice_is(reply, "l")) {
            gdb->has_threads = threads->count != 0;
            return threads->count || st_vec_push(threads, 1) ||
                   st_gdb_link_fail(&gdb->link, ENOMEM, "out of memory");
        }
        struct st_slice list = reply;
        bool ok = st_scan_literal(&list, "m") && list.length;
        for (uint64_t thread; ok && list.length;) {
            if (threads->count == ST_GDB_MAX_THREADS) {
                return st_gdb_link_fail(&gdb->link, E2BIG, "the target has more than %d threads",
                                        ST_GDB_MAX_THREADS);
            }
            ok = scan_thread(gdb, st_scan_until(&list, ','), &thread) &&
                 st_vec_push(threads, thread);
        }
        if (!ok) {
            return st_gdb_link_refuse(&gdb->link, request, reply);
        }
    }
    return false;
}

bool st_gdb_select(struct st_gdb *gdb, uint64_t thread)
{
    if (thread == gdb->selected || !gdb->has_threads) {
        return !gdb->link.has_failed;
    }
    char request[REQUEST_SIZE];
    gdb->selected = thread;
    return st_gdb_order(gdb, for_thread(request, "Hg", thread));
}

static const char *register_request(char request[REQUEST_SIZE], const struct st_gdb_register *which)
{
    snprintf(request, REQUEST_SIZE, "p%x", which->number);
    return request;
}

static bool receive_register(struct st_gdb *gdb, const struct st_gdb_register *which,
                             uint64_t *value)
{
    char request[REQUEST_SIZE];
    struct st_slice reply;
    uint8_t bytes[sizeof *value] = {0};
    if (!receive(gdb, register_request(request, which), &reply)) {
        return false;
    }
    if (is_refusal(reply) || !decode_hex(reply, bytes, st_min(which->size, sizeof bytes))) {
        return st_gdb_link_refuse(&gdb->link, request, reply);
    }
    *value = st_load64(bytes, false);
    return true;
}

bool st_gdb_read_register(struct st_gdb *gdb, const struct st_gdb_register *which, uint64_t *value)
{
    char request[REQUEST_SIZE];
    st_gdb_link_post(&gdb->link, register_request(request, which));
    return receive_register(gdb, which, value);
}

bool st_gdb_read_registers(struct st_gdb *gdb, void *block, size_t size,
                           const struct st_gdb_register *const *others, uint64_t *values,
                           size_t count)
{
    char request[REQUEST_SIZE];
    struct st_slice reply;
    st_gdb_link_post(&gdb->link, "g");
    for (size_t i = 0; i < count && gdb->is_qemu_system; i++) {
        st_gdb_link_post(&gdb->link, register_request(request, others[i]));
    }
    bool ok = receive(gdb, "g", &reply) &&
              (decode_hex(reply, block, size) || st_gdb_link_refuse(&gdb->link, "g", reply));
    for (size_t i = 0; i < count && ok; i++) {
        ok = gdb->is_qemu_system ? receive_register(gdb, others[i], &values[i])
                                 : st_gdb_read_register(gdb, others[i], &values[i]);
    }
    return ok;
}

bool st_gdb_write_registers(struct st_gdb *gdb, const void *block, size_t size)
{
    st_buffer_clear(&gdb->request);
    st_put_char(&gdb->request, 'G');
    return st_gdb_order(gdb, with_hex(gdb, block, size));
}

enum st_memory_status st_gdb_read(struct st_gdb *gdb, uint64_t address, void *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        char request[REQUEST_SIZE];
        struct st_slice reply;
        size_t wanted = st_min(size - done, gdb->piece_size);
        snprintf(request, sizeof request, "m%" PRIx64 ",%zx", address + done, wanted);
        if (!st_gdb_ask(gdb, request, &reply)) {
            return ST_MEMORY_CUT_OFF;
        }
        if (is_refusal(reply)) {
            return ST_MEMORY_UNMAPPED;
        }
        size_t got = reply.length / 2; /* a stub may give fewer */
        if (got == 0 || got > wanted || !decode_hex(reply, (uint8_t *)to + done, got)) {
            st_gdb_link_refuse(&gdb->link, request, reply);
            return ST_MEMORY_CUT_OFF;
        }
        done += got;
    }
    return ST_MEMORY_READ;
}

bool st_gdb_has_physical(const struct st_gdb *gdb)
{
    return gdb->is_qemu_system;
}

bool st_gdb_use_physical(struct st_gdb *gdb, bool is_physical)
{
    if (is_physical == gdb->is_physical) {
        return !gdb->link.has_failed;
    }
    gdb->is_physical = is_physical;
    return st_gdb_order(gdb, is_physical ? "Qqemu.PhyMemMode:1" : "Qqemu.PhyMemMode:0");
}

bool st_gdb_continue(struct st_gdb *gdb)
{
    st_gdb_link_post(&gdb->link, gdb->has_vcont ? "vCont;c" : "c");
    gdb->is_running = true;
    return st_gdb_link_flush(&gdb->link) && st_gdb_collect_owed(gdb);
}

bool st_gdb_wait(struct st_gdb *gdb, unsigned wait_ms, struct st_gdb_stop *stop)
{
    *stop = (struct st_gdb_stop){.event = ST_GDB_RUNNING};
    return st_gdb_link_is_ready(&gdb->link, wait_ms) ? read_event(gdb, "continue", stop)
                                                     : !gdb->link.has_failed;
}

bool st_gdb_interrupt(struct st_gdb *gdb, struct st_gdb_stop *stop)
{
    /* QEMU drops this byte if it has stopped already; its report is then on the way. */
    st_put_char(&gdb->link.unsent, ST_GDB_INTERRUPT);
    return await_stop(gdb, "interrupt", stop);
}

bool st_gdb_step(struct st_gdb *gdb, uint64_t thread, struct st_gdb_stop *stop)
{
    char request[REQUEST_SIZE];
    const char *step = gdb->has_vcont && gdb->has_threads ? "vCont;s" : "s";
    if (gdb->has_threads && thread != ST_GDB_ALL_THREADS) {
        if (gdb->has_vcont) {
            step = for_thread(request, "vCont;s:", thread);
        } else {
            st_gdb_order(gdb, for_thread(request, "Hc", thread));
        }
    }
    st_gdb_link_post(&gdb->link, step);
    return await_stop(gdb, step, stop);
}
