/* The requests of GDB's manual, appendix E. */
#include "tools/trace/replay/stub.h"

#include <inttypes.h>

#include "base/must.h"
#include "base/scan.h"
#include "tools/trace/lib/program/file.h"
#include "tools/trace/replay/image.h"

#define LARGEST_READ 4096
#define MOST_WATCHPOINTS 256
#define POLL_STEPS 65536 /* between two looks for Ctrl-C */
#define READ_ONLY "E.a trace cannot be changed"

/* The types of the Z request. */
enum point_type {
    SOFTWARE_BREAKPOINT,
    HARDWARE_BREAKPOINT,
    WRITE_WATCHPOINT,
    READ_WATCHPOINT,
    ACCESS_WATCHPOINT,
};

struct watchpoint {
    uint64_t type;
    uint64_t address;
    uint64_t size;
};

struct replay_stub {
    struct st_history *history;
    struct st_gdb_server *server;
    struct st_buffer reply;
    struct st_map breakpoints; /* by address, a bit for each type */
    ST_VEC(struct watchpoint) watchpoints;
    size_t told_files; /* of the program, when GDB last read the list */
};

static void put_hex_bytes(struct st_buffer *out, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        st_put_hex(out, ((const uint8_t *)bytes)[i], 2);
    }
}

/* To GDB's console. */
static void say(struct replay_stub *stub, const char *line)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer packet = {0};
    st_put_char(&packet, 'O');
    put_hex_bytes(&packet, line, strlen(line));
    put_hex_bytes(&packet, "\n", 1);
    st_gdb_server_reply(stub->server, st_must(st_buffer_string(&packet)));
}

static bool scan_range(struct st_slice *in, uint64_t *start, uint64_t *size)
{
    return st_scan_hex(in, start) && st_scan_literal(in, ",") && st_scan_hex(in, size);
}

static bool stop_at_watchpoint(struct replay_stub *stub, const struct st_journal_step *step)
{
    static const char *const reasons[] = {"watch", "rwatch", "awatch"};
    ST_VEC_EACH (point, &stub->watchpoints) {
        bool has_type = (step->stores && point->type != READ_WATCHPOINT) ||
                        (step->loads && point->type != WRITE_WATCHPOINT);
        if (has_type && (step->address - point->address < point->size ||
                         point->address - step->address < step->size)) {
            st_put_format(&stub->reply, "T05%s:%" PRIx64 ";",
                          reasons[point->type - WRITE_WATCHPOINT],
                          st_max(point->address, step->address));
            return true;
        }
    }
    return false;
}

static void stop_at_end(struct replay_stub *stub, bool is_backwards)
{
    struct st_error err;
    if (!is_backwards && !st_history_check(stub->history, &err)) {
        say(stub, err.message);
    }
    st_put(&stub->reply, is_backwards ? "T05replaylog:begin;" : "T05replaylog:end;");
}

/* On RISC-V, GDB expects a watchpoint to stop before the access, and steps over that itself. */
static void resume(struct replay_stub *stub, bool is_backwards, bool is_single)
{
    struct st_history *history = stub->history;
    for (uint64_t count = 1;; count++) {
        const struct st_journal_step *step = st_history_peek(history, is_backwards);
        if (!step) {
            stop_at_end(stub, is_backwards);
            return;
        }
        if ((step->loads || step->stores) && stop_at_watchpoint(stub, step)) {
            return;
        }

        st_history_move(history, is_backwards);
        if (is_single || st_map_get(&stub->breakpoints, history->state->pc)) {
            st_put(&stub->reply, "T05");
            return;
        }
        if (history->replay->program->files.count != stub->told_files) {
            stub->told_files = history->replay->program->files.count;
            st_put(&stub->reply, "T05library:;");
            return;
        }
        if (count % POLL_STEPS == 0 && st_gdb_server_is_interrupted(stub->server)) {
            st_put(&stub->reply, "T02");
            return;
        }
    }
}

static bool change_watchpoint(struct replay_stub *stub, struct watchpoint point, bool adds)
{
    ST_VEC_EACH (known, &stub->watchpoints) {
        if (!adds && memcmp(known, &point, sizeof point) == 0) {
            *known = stub->watchpoints.items[--stub->watchpoints.count];
            return true;
        }
    }
    return !adds ||
           (stub->watchpoints.count < MOST_WATCHPOINTS && st_vec_push(&stub->watchpoints, point));
}

static void change_point(struct replay_stub *stub, struct st_slice in, bool adds)
{
    struct watchpoint point;
    if (!st_scan_hex(&in, &point.type) || point.type > ACCESS_WATCHPOINT ||
        !st_scan_literal(&in, ",") || !scan_range(&in, &point.address, &point.size)) {
        return;
    }
    if (point.type >= WRITE_WATCHPOINT) {
        st_put(&stub->reply, change_watchpoint(stub, point, adds) ? "OK" : "E01");
        return;
    }

    uint64_t types = st_map_get(&stub->breakpoints, point.address);
    types = adds ? types | 1U << point.type : types & ~(1ULL << point.type);
    if (types) {
        st_must(st_map_put(&stub->breakpoints, point.address, types));
    } else {
        st_map_remove(&stub->breakpoints, point.address);
    }
    st_put(&stub->reply, "OK");
}

static void read_memory(struct replay_stub *stub, struct st_slice in)
{
    const struct st_history *history = stub->history;
    uint8_t bytes[LARGEST_READ];
    uint64_t address;
    uint64_t size;
    size_t known = scan_range(&in, &address, &size)
                       ? st_replay_read(history->replay, history->state, address, bytes,
                                        st_min(size, sizeof bytes))
                       : 0;
    put_hex_bytes(&stub->reply, bytes, known);
    st_put(&stub->reply, known ? "" : "E14");
}

static void read_registers(struct replay_stub *stub, uint64_t first, uint64_t count)
{
    for (uint64_t i = first; i < st_described_registers() && i - first < count; i++) {
        st_put_described_register(&stub->reply, stub->history, (unsigned)i);
    }
}

/* "OBJECT:read:ANNEX:OFFSET,LENGTH" */
static void read_document(struct replay_stub *stub, struct st_slice in)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer document = {0};
    if (st_scan_literal(&in, "features:read:")) {
        st_put_target_description(&document, stub->history);
    } else if (st_scan_literal(&in, "libraries:read:")) {
        st_put_library_list(&document, stub->history);
    } else if (st_scan_literal(&in, "exec-file:read:")) {
        st_put_executable_path(&document, stub->history);
    } else {
        return;
    }

    uint64_t offset;
    uint64_t size;
    struct st_slice rest = st_buffer_slice(&document);
    st_scan_until(&in, ':');
    if (!scan_range(&in, &offset, &size) || offset > rest.length) {
        st_put(&stub->reply, "E01");
        return;
    }
    st_scan_drop(&rest, offset);
    size = st_min(st_min(size, LARGEST_READ), rest.length);
    st_put_char(&stub->reply, size < rest.length ? 'm' : 'l');
    st_gdb_put_escaped(&stub->reply, (struct st_slice){rest.text, size});
}

static void run_monitor_command(struct replay_stub *stub, struct st_slice in)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    put_hex_bytes(&text, "index", strlen("index"));
    bool asks_index = st_slice_equal(in, st_buffer_slice(&text));

    st_buffer_clear(&text);
    if (asks_index) {
        st_put_format(&text, "instruction %" PRIu64, st_history_index(stub->history));
    } else {
        st_put(&text, "monitor index: the place of the next instruction in the trace");
    }
    say(stub, st_must(st_buffer_string(&text)));
    st_put(&stub->reply, "OK");
}

static void answer_query(struct replay_stub *stub, struct st_slice in)
{
    const struct st_trace_file *executable = st_image_executable(stub->history->replay->program);
    if (st_scan_literal(&in, "Supported")) {
        st_put(&stub->reply, "PacketSize=4000;QStartNoAckMode+;ReverseStep+;ReverseContinue+;"
                             "qXfer:features:read+;qXfer:libraries:read+");
        st_put(&stub->reply, executable ? ";qXfer:exec-file:read+" : "");
    } else if (st_scan_literal(&in, "Xfer:")) {
        read_document(stub, in);
    } else if (st_scan_literal(&in, "Rcmd,")) {
        run_monitor_command(stub, in);
    } else if (st_slice_is(in, "Offsets") && executable && executable->bias) {
        uint64_t bias = executable->bias;
        st_put_format(&stub->reply, "Text=%" PRIx64 ";Data=%" PRIx64 ";Bss=%" PRIx64, bias, bias,
                      bias);
    } else if (st_scan_literal(&in, "Attached")) {
        st_put(&stub->reply, "0");
    }
}

/* An empty reply says that the request is not supported. */
static void answer(struct replay_stub *stub, int letter, struct st_slice in)
{
    uint64_t number;
    switch (letter) {
    case '?':
        st_put(&stub->reply, "S05");
        break;
    case 'g':
        read_registers(stub, 0, UINT64_MAX);
        break;
    case 'p':
        if (st_scan_hex(&in, &number)) {
            read_registers(stub, number, 1);
        }
        break;
    case 'm':
        read_memory(stub, in);
        break;
    case 'c':
    case 'C':
    case 's':
    case 'S':
        resume(stub, false, letter == 's' || letter == 'S');
        break;
    case 'b':
        resume(stub, true, st_slice_is(in, "s"));
        break;
    case 'Z':
    case 'z':
        change_point(stub, in, letter == 'Z');
        break;
    case 'G':
    case 'P':
    case 'M':
        st_put(&stub->reply, letter == 'M' ? "E01" : READ_ONLY);
        break;
    case 'H':
    case 'T':
    case 'D':
        st_put(&stub->reply, "OK");
        break;
    case 'q':
        answer_query(stub, in);
        break;
    default:
        break;
    }
}

bool st_serve_history(struct st_history *history, struct st_gdb_server *server,
                      struct st_error *err)
{
    struct replay_stub stub = {
        .history = history,
        .server = server,
        .told_files = history->replay->program->files.count,
    };
    struct st_slice request;
    for (int letter = 0; letter != 'D' && st_gdb_server_receive(server, &request);) {
        letter = request.length ? (uint8_t)request.text[0] : 0;
        if (letter == 'k') {
            break;
        }

        st_scan_drop(&request, letter ? 1 : 0);
        st_buffer_clear(&stub.reply);
        answer(&stub, letter, request);
        st_gdb_server_reply(server, st_must(st_buffer_string(&stub.reply)));
    }

    st_buffer_free(&stub.reply);
    st_map_free(&stub.breakpoints);
    st_vec_free(&stub.watchpoints);
    return st_gdb_server_check(server, err) && st_history_check(history, err);
}
