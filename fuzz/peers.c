/* Targets whose input is all that a peer says: a GDB stub, GDB, the GDB script, or the kernel. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/path.h"
#include "base/scan.h"
#include "target.h"
#include "target/gdb/stub.h"
#include "tools/async/gdb/link.h"
#include "tools/async/guest/memory.h"
#include "tools/profile/jit_dump.h"
#include "tools/profile/records.h"

#define MOST_BYTES (32 * ST_KIB) /* they all wait in the socket */
#define MOST_REQUEST_BYTES 64    /* and so must the answers, which nobody reads */

/* `talk` gets our end of a socket, and closes it. */
static void with_peer(const struct fuzz_input *input,
                      void (*put_line)(struct st_buffer *out, struct st_slice line),
                      void (*talk)(int fd))
{
    struct st_buffer said = {0};
    for (struct st_slice rest = input->bytes; rest.length > 0;) {
        struct st_slice line = st_scan_until(&rest, '\n');
        if (st_scan_literal(&line, "!")) { /* it goes as it is */
            st_put_bytes(&said, line.text, line.length);
        } else {
            put_line(&said, line);
        }
    }

    int ends[2];
    struct st_error err;
    said.bytes.count = st_min(said.bytes.count, MOST_BYTES);
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0 || !st_buffer_flush(&said, ends[1], &err) ||
        shutdown(ends[1], SHUT_WR) != 0) {
        abort();
    }
    talk(ends[0]);
    close(ends[1]);
    st_buffer_free(&said);
}

static void put_packet(struct st_buffer *out, struct st_slice line)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < line.length; i++) {
        sum = (uint8_t)(sum + line.text[i]);
    }
    st_put(out, "+$");
    st_put_bytes(out, line.text, line.length);
    st_put_format(out, "#%02x", sum);
}

static void talk_to_stub(int fd)
{
    struct st_error err;
    struct st_gdb *gdb = st_gdb_adopt(fd, "stub", 1, &err);
    if (!gdb) {
        return;
    }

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
    st_gdb_leave(gdb);
    st_gdb_close(gdb);
    st_vec_free(&threads);
    st_buffer_free(&text);
}

/* What `async trace --remote` does at a breakpoint. */
static void talk_to_machine(int fd)
{
    struct st_error err;
    struct st_gdb *gdb = st_gdb_adopt(fd, "stub", 1, &err);
    struct st_remote_stub *stub = gdb ? st_stub_open(gdb, "stub", &err) : NULL;
    if (!stub) {
        return;
    }

    struct st_hart hart;
    struct st_target *target = st_stub_target(stub);
    if (st_target_read_hart(target, 1, &hart)) {
        uint8_t bits[4];
        uint64_t pc = hart.thread.registers.pc;
        st_target_read(target, 1, pc, bits, sizeof bits);
        st_target_set_breakpoint(target, pc, sizeof bits);
        st_stub_pass(stub, &hart);
        st_target_clear_breakpoint(target, pc, sizeof bits);
    }
    st_stub_close(stub, false);
}

/* The input is GDB's requests, and the log one of a store and a load. */
static void serve_gdb(int fd)
{
    static const char log[] = "core   0: 3 0x80000000 (0x00001597) x11 0x80001000\n"
                              "core   0: 3 0x80000004 (0x00b5a023) mem 0x80001000 0x80001000\n"
                              "core   0: 3 0x80000008 (0x0005a503) x10 0x80001000 mem 0x80001000\n"
                              "core   0: 3 0x8000000c (0x00000013)\n";
    struct st_error err;
    struct st_path path;
    int file = memfd_create("log", 0);
    int input = dup(STDIN_FILENO);
    st_write_all(file, log, sizeof log - 1, &err);
    st_path_format(&path, "/proc/self/fd/%d", file);

    dup2(fd, STDIN_FILENO);
    fuzz_command("trace", "replay", "--jobs=1", "--gdb=-", path.text, NULL);
    dup2(input, STDIN_FILENO);
    close(input);
    close(file);
    close(fd);
}

void fuzz_replay(const struct fuzz_input *input)
{
    struct fuzz_input first = *input;
    first.bytes.length = st_min(first.bytes.length, MOST_REQUEST_BYTES);
    with_peer(&first, put_packet, serve_gdb);
}

void fuzz_stub(const struct fuzz_input *input)
{
    with_peer(input, put_packet, talk_to_stub);
    with_peer(input, put_packet, talk_to_machine);
}

static void put_size(struct st_buffer *out, size_t size)
{
    st_put_bytes(out, &(uint32_t){htole32((uint32_t)size)}, sizeof(uint32_t));
}

/* Tabs part its words. */
static void put_message(struct st_buffer *out, struct st_slice line)
{
    size_t count = 0;
    for (struct st_slice rest = line; rest.length > 0; count++) {
        st_scan_until(&rest, '\t');
    }
    put_size(out, count);
    while (line.length > 0) {
        struct st_slice word = st_scan_until(&line, '\t');
        put_size(out, word.length);
        st_put_bytes(out, word.text, word.length);
    }
}

/* Only the answers: a request may name any process to stop, and any file to write. */
static void talk_to_script(int fd)
{
    struct st_script_link link = {.fd = fd, .has_target = true};
    st_script_link_set_target(&link, "script", &st_arch_riscv64);
    struct st_guest_memory memory = {&link.target, &st_arch_riscv64, &st_system_riscv64};
    st_harts harts = {0};
    st_read_harts(&link.target, &harts);
    for (size_t i = 0; i < st_min(harts.count, 2); i++) {
        uint64_t word;
        struct st_view view = st_view_of_hart(&memory, &harts.items[i]);
        st_view_read(&view, harts.items[i].thread.registers.pc, &word, sizeof word);
        view = st_view_in_bulk(view);
        st_view_read(&view, harts.items[i].thread.registers.pc, &word, sizeof word);
    }
    st_vec_free(&harts);
    st_guest_memory_free(&memory);
    st_script_link_free(&link);
    close(fd);
}

void fuzz_script(const struct fuzz_input *input)
{
    with_peer(input, put_message, talk_to_script);
}

static void copy_sample(void *out, const struct st_sample *sample)
{
    st_put_bytes(out, sample->kernel, sample->kernel_depth * sizeof *sample->kernel);
    st_put_bytes(out, sample->user, sample->user_depth * sizeof *sample->user);
    st_put_bytes(out, sample->stack, sample->stack_size);
}

static void copy_change(void *out, const struct st_change *change)
{
    st_put_bytes(out, change->name.text, change->name.length);
    st_put_bytes(out, change->mapping.path.text, change->mapping.path.length);
}

/* One record of a perf ring, whose size is as the kernel gives it. */
void fuzz_perf_record(const struct fuzz_input *input)
{
    struct perf_event_header *header = (void *)input->bytes.text;
    if (input->bytes.length >= sizeof *header && input->bytes.length < ST_MAX_RECORD) {
        struct perf_event_attr attr = st_perf_silent_event();
        st_records_ask_for_stacks(&attr, ST_KIB);
        struct st_record_state state = {st_sample_layout_of(&attr, st_sampled_arch()), 127};
        struct st_buffer out = {0};
        header->size = (uint16_t)(input->bytes.length & -sizeof(uint64_t));
        st_record_deliver(header, 0, &(struct st_listener){copy_sample, copy_change, &out}, &state);
        st_buffer_free(&out);
    }
}

void fuzz_jit_dump(const struct fuzz_input *input)
{
    struct st_warner warner = {fuzz_ignore};
    struct st_jit_dump *dump =
        st_jit_dump_open(open(input->path, O_RDONLY), input->path, 0, &warner);
    ST_AUTO_FREE st_u32s found = {0};
    st_jit_dump_refresh(dump);
    for (size_t i = 0; i < st_min(dump->lines.count, FUZZ_CHOICES); i++) {
        struct st_jit_question question = {dump->lines.items[i].range.end - 1, i, i + 1};
        struct st_jit_answer answer = st_jit_dump_find(dump, question, &found);
        if (answer.line != ST_NO_JIT_LINE) {
            st_jit_dump_result(dump, answer.line, question.runtime_addr);
        }
    }
    st_jit_dump_free(dump);
}
