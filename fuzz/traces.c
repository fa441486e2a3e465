/* Targets for what `trace` and `async` read. */
#include <sys/socket.h>
#include <unistd.h>

#include "async/tracing/whitelist.h"
#include "base/scan.h"
#include "target.h"
#include "target/gdb_remote.h"
#include "trace/program.h"

#define MOST_STUB_BYTES (32 * ST_KIB) /* they all wait in the socket */

/* A few bytes of a trace file may stand for any number of instructions. */
void fuzz_trace(const struct fuzz_input *input)
{
    static const char *const commands[][2] = {
        {"show", "--format=json"},    {"show", "--last=4"}, {"calls", "--format=text"},
        {"profile", "--format=text"}, {"mem", "--summary"}, {"branch", "--predictor=ras"},
    };
    const char *const *words = commands[input->bytes.length % ST_COUNT(commands)];
    fuzz_command("trace", words[0], words[1], "--jobs=1", "--to=5000", input->path, NULL);
}

/* A list of symbols, and a whitelist. */
void fuzz_name_lists(const struct fuzz_input *input)
{
    struct st_error err;
    struct symtrail *symbolizer = symtrail_new(NULL, NULL);
    struct st_trace_program *program = st_trace_program_new(symbolizer);
    if (st_trace_program_add_symbols(program, input->path, &err)) {
        uint64_t pc = strtoull(input->bytes.text, NULL, 16);
        struct symtrail_result result;
        st_trace_lookup(program, &pc, 1, &result);
        st_trace_data_at(program, pc);
        st_trace_symbol_named(program, "main");
    }
    st_trace_program_free(program);
    symtrail_free(symbolizer);

    struct st_whitelist whitelist = {0};
    st_whitelist_load(&whitelist, input->path, &err);
    st_whitelist_free(&whitelist);
}

void fuzz_rust(const struct fuzz_input *input)
{
    fuzz_command("async", "list", "--jobs=1", input->path, NULL);
}

/* Each line becomes a packet with a right checksum, unless it begins with "!". */
static void put_packets(struct st_buffer *out, struct st_slice lines)
{
    while (lines.length > 0) {
        struct st_slice line = st_scan_until(&lines, '\n');
        bool is_raw = st_scan_literal(&line, "!");
        uint8_t sum = 0;
        for (size_t i = 0; i < line.length; i++) {
            sum = (uint8_t)(sum + line.text[i]);
        }
        st_put(out, is_raw ? "" : "+$");
        st_put_bytes(out, line.text, line.length);
        if (!is_raw) {
            st_put_format(out, "#%02x", sum);
        }
    }
}

static void converse(struct st_gdb *gdb)
{
    uint8_t bytes[33 * 8];
    uint64_t value;
    st_u64s threads = {0};
    struct st_buffer text = {0};
    struct st_gdb_stop stop;
    const struct st_gdb_register *pc = st_gdb_register_named(gdb, "pc");
    st_gdb_threads(gdb, &threads);
    st_gdb_read(gdb, 0x1000, bytes, 4);
    st_gdb_monitor(gdb, "info", &text);
    st_gdb_set_breakpoint(gdb, 0x1000, 4);
    if (st_gdb_continue(gdb)) {
        st_gdb_wait(gdb, 1, &stop);
    }
    st_gdb_read_registers(gdb, bytes, sizeof bytes, NULL, NULL, 0);
    if (pc) {
        st_gdb_read_register(gdb, pc, &value);
    }
    st_gdb_step(gdb, 1, &stop);
    st_gdb_detach(gdb);
    st_vec_free(&threads);
    st_buffer_free(&text);
}

/* The input is all that a GDB stub answers. */
void fuzz_stub(const struct fuzz_input *input)
{
    int ends[2];
    struct st_error err;
    struct st_buffer answers = {0};
    put_packets(&answers, input->bytes);
    answers.bytes.count = st_min(answers.bytes.count, MOST_STUB_BYTES);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 ||
        !st_buffer_flush(&answers, ends[1], &err) || shutdown(ends[1], SHUT_WR) != 0) {
        abort();
    }

    struct st_gdb *gdb = st_gdb_adopt(ends[0], "stub", 1, &err);
    if (gdb) {
        converse(gdb);
        st_gdb_close(gdb);
    }
    close(ends[1]);
    st_buffer_free(&answers);
}
