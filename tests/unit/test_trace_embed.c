/* What a simulator tells the trace library is what a reader of its file gets back. */
#include <signal.h>
#include <symtrail/trace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arch/riscv/size.h"
#include "tools/trace/lib/embed/jumps.h"
#include "tools/trace/reader.h"
#include "unit.h"

#define CODE_SIZE 600
#define BASE 0x80000000

enum kind {
    INSTRUCTION,
    ACCESS,
    WRITE,
    TRAP,
};

/* It has no padding, so that lists of them compare as bytes. */
struct event {
    uint64_t kind;
    uint64_t hart;
    uint64_t numbers[4];
};

typedef ST_VEC(struct event) events;

static char path[] = "/tmp/symtrail-test-XXXXXX";
static int warnings;

static void count_warning(void *context, const char *message)
{
    (void)context;
    (void)message;
    warnings++;
}

static struct symtrail_trace *open_trace(unsigned xlen, const char *output)
{
    struct symtrail_trace_options options = {
        .size = sizeof options, .xlen = xlen, .output_path = output, .warn = count_warning};
    struct symtrail_trace *trace = symtrail_trace_open(&options, NULL);
    assert_non_null(trace);
    warnings = 0;
    return trace;
}

static void push(events *list, struct event event)
{
    assert_true(st_vec_push(list, event));
}

static void push_batch(events *list, const struct st_batch *batch)
{
    const struct st_access *access = batch->accesses;
    const struct st_write *write = batch->writes;
    size_t accesses = batch->access_count;
    size_t writes = batch->write_count;
    uint32_t position = 0;
    for (size_t i = 0; i < batch->block_count; i++) {
        struct st_block block = batch->code->blocks.items[batch->blocks[i]];
        for (uint32_t at = block.first_step; at < block.first_step + block.count;
             at++, position++) {
            const struct st_step *step = &batch->code->steps.items[at];
            push(list, (struct event){INSTRUCTION, batch->hart, {step->pc, step->bits}});
            for (; accesses && access->position == position; accesses--, access++) {
                assert_int_equal(access->step, at);
                uint64_t kind = access->op | (uint64_t)access->is_device << 1;
                push(list, (struct event){ACCESS,
                                          batch->hart,
                                          {access->address, access->size, access->value, kind}});
            }
            for (; writes && write->position == position; writes--, write++) {
                push(list, (struct event){WRITE, batch->hart, {write->reg, write->value}});
            }
        }
    }
    assert_int_equal(position, batch->count);
    assert_int_equal(accesses + writes, 0);
    const struct st_trap *trap = batch->trap;
    if (trap) {
        push(list, (struct event){TRAP,
                                  batch->hart,
                                  {trap->cause, trap->epc, trap->tval, trap->is_interrupt}});
    }
}

static events read_back(void)
{
    struct st_error err;
    struct st_trace_options options = {
        .wants_accesses = true, .wants_writes = true, .warner = &(struct st_warner){count_warning}};
    struct st_trace_reader *reader = st_trace_open(path, &options, &err);
    assert_non_null(reader);

    events list = {0};
    struct st_batch batch;
    enum st_trace_status status;
    while ((status = st_trace_next(reader, &batch, &err)) == ST_TRACE_BATCH) {
        push_batch(&list, &batch);
    }
    assert_int_equal(status, ST_TRACE_END);
    st_trace_close(reader);
    return list;
}

/* A machine that wanders through random code, and notes what it tells. */
struct walker {
    struct symtrail_trace *trace;
    uint64_t mask;
    uint32_t code[CODE_SIZE]; /* by half word */
    uint32_t at;
    uint64_t hart;
    events told;
};

static void tell_details(struct walker *walker, uint32_t bits)
{
    /* Most instructions do the same each time that they run, as real ones do. */
    uint32_t habit = random_below(50) ? bits >> 2 : random_below(1 << 16);
    for (uint32_t left = habit % 5 / 2; left; left--) {
        uint64_t address = habit & 64 ? random_magnitude() : 8 * walker->told.count;
        uint64_t value = habit & 128 ? random_bits() : 7;
        unsigned size = 1U << (habit >> 8 & 3);
        uint64_t kind = (left & 1) | (habit % 11 ? 0 : 2);
        (kind & 2 ? symtrail_trace_device : symtrail_trace_memory)(
            walker->trace, kind & 1 ? SYMTRAIL_STORE : SYMTRAIL_LOAD, address, size, value);
        value &= UINT64_MAX >> (64 - 8 * size);
        push(&walker->told,
             (struct event){ACCESS, walker->hart, {address & walker->mask, size, value, kind}});
    }
    if (habit % 3) {
        unsigned number = habit % 7 ? 1 + habit % 31 : SYMTRAIL_FIRST_CSR + habit % 4096;
        uint64_t value = random_magnitude();
        symtrail_trace_register(walker->trace, number, value);
        push(&walker->told, (struct event){WRITE, walker->hart, {number, value & walker->mask}});
    }
}

static void take_step(struct walker *walker, unsigned calm)
{
    uint32_t bits = walker->code[walker->at];
    uint64_t pc = (uint64_t)(int32_t)(BASE + 2 * walker->at);
    symtrail_trace_instruction(walker->trace, pc, bits);
    bits &= st_rv_size(bits) == 4 ? UINT32_MAX : 0xffff;
    push(&walker->told, (struct event){INSTRUCTION, walker->hart, {pc & walker->mask, bits}});
    tell_details(walker, bits);

    walker->at += random_below(8) ? st_rv_size(bits) / 2 : 7 * random_below(6);
    walker->at %= CODE_SIZE;
    for (uint32_t surprise; (surprise = random_below(calm)) < 3;) {
        if (surprise == 0) {
            walker->hart = (uint64_t)341 * random_below(4);
            symtrail_trace_hart(walker->trace, (unsigned)walker->hart);
        } else if (surprise == 1) {
            walker->code[walker->at] = (uint32_t)random_bits();
        } else {
            uint64_t is_interrupt = random_below(2);
            symtrail_trace_trap(walker->trace, 5 | (is_interrupt ? ~(walker->mask >> 1) : 0), pc,
                                9);
            push(&walker->told,
                 (struct event){TRAP, walker->hart, {5, pc & walker->mask, 9, is_interrupt}});
        }
    }
}

static void random_runs_come_back(void **state)
{
    (void)state;
    static const struct {
        unsigned xlen;
        unsigned steps;
        unsigned calm;
    } runs[] = {
        {32, 0, 10}, {64, 1023, 100000}, {32, 1024, 100000}, {32, 20000, 10}, {64, 250000, 3000}};

    for (size_t run = 0; run < ST_COUNT(runs); run++) {
        struct walker walker = {open_trace(runs[run].xlen, path),
                                UINT64_MAX >> (64 - runs[run].xlen)};
        for (size_t i = 0; i < CODE_SIZE; i++) {
            walker.code[i] = (uint32_t)random_bits();
        }
        for (unsigned step = 0; step < runs[run].steps; step++) {
            take_step(&walker, runs[run].calm);
        }
        assert_true(symtrail_trace_close(walker.trace, NULL));

        events got = read_back();
        assert_int_equal(warnings, 0);
        assert_int_equal(got.count, walker.told.count);
        assert_true(!got.count ||
                    !memcmp(got.items, walker.told.items, got.count * sizeof *got.items));
        st_vec_free(&got);
        st_vec_free(&walker.told);
    }
}

static void an_access_seen_by_two_hooks_counts_once(void **state)
{
    (void)state;
    struct symtrail_trace *trace = open_trace(32, path);
    symtrail_trace_instruction(trace, BASE, 0x00052283);
    symtrail_trace_device(trace, SYMTRAIL_LOAD, 0xa0000048, 4, 1);
    symtrail_trace_memory(trace, SYMTRAIL_LOAD, 0xa0000048, 4, 1);
    symtrail_trace_instruction(trace, BASE + 4, 0x00550023);
    symtrail_trace_memory(trace, SYMTRAIL_STORE, 0xa00003f8, 1, 'x');
    symtrail_trace_device(trace, SYMTRAIL_STORE, 0xa00003f8, 1, 'x');
    assert_true(symtrail_trace_close(trace, NULL));

    const struct event expected[] = {
        {INSTRUCTION, 0, {BASE, 0x00052283}},
        {ACCESS, 0, {0xa0000048, 4, 1, 2}},
        {INSTRUCTION, 0, {BASE + 4, 0x00550023}},
        {ACCESS, 0, {0xa00003f8, 1, 'x', 3}},
    };
    events got = read_back();
    assert_int_equal(got.count, ST_COUNT(expected));
    assert_memory_equal(got.items, expected, sizeof expected);
    st_vec_free(&got);
}

static void misuse_is_told_of_once(void **state)
{
    (void)state;
    struct symtrail_trace *trace = open_trace(64, path);
    symtrail_trace_memory(trace, SYMTRAIL_LOAD, 8, 4, 0);
    symtrail_trace_instruction(trace, BASE, 0x13);
    symtrail_trace_memory(trace, SYMTRAIL_LOAD, 8, 256, 0);
    symtrail_trace_register(trace, 5000, 0);
    for (int i = 0; i < 100000; i++) {
        symtrail_trace_register(trace, 1, 0);
    }
    assert_true(symtrail_trace_close(trace, NULL));
    events got = read_back();
    assert_int_equal(warnings, 1);
    assert_int_equal(got.count, 1 + 32768);
    st_vec_free(&got);
}

static void a_killed_simulator_leaves_whole_chunks(void **state)
{
    (void)state;
    enum {
        STEPS = 400000
    };
    if (fork() == 0) {
        struct symtrail_trace *trace = open_trace(64, path);
        for (uint64_t i = 0; i < STEPS; i++) {
            symtrail_trace_instruction(trace, BASE + i % 8 * 4, 0x13);
            symtrail_trace_register(trace, 1, i * i * i);
        }
        (void)raise(SIGKILL);
    }
    int status = 0;
    wait(&status);
    assert_int_equal(WTERMSIG(status), SIGKILL);

    warnings = 0;
    events got = read_back();
    assert_int_equal(warnings, 1);
    assert_in_range(got.count / 2, STEPS / 2, STEPS - 1);
    for (uint64_t i = 0; i < got.count / 2; i++) {
        assert_true(got.items[2 * i + 1].numbers[1] == i * i * i);
    }
    st_vec_free(&got);
}

static void a_full_disk_is_an_error(void **state)
{
    (void)state;
    struct symtrail_error error;
    struct symtrail_trace_options options = {sizeof options, 32, .output_path = "/dev/full"};
    assert_null(symtrail_trace_open(&options, &error));
    assert_string_equal(error.message, "/dev/full: cannot write: No space left on device");
}

static void the_fast_search_misses_no_jump(void **state)
{
    (void)state;
    static const uint32_t uppers[] = {0, 0x1020, 0x3020, 0x7b20, 0xffff};
    uint32_t bits[SYMTRAIL_TRACE_SLOTS] = {0};
    uint16_t list[SYMTRAIL_TRACE_SLOTS];
    for (uint32_t next = 0; next >> 16 < ST_COUNT(uppers) - 1;) {
        size_t count = random_below(SYMTRAIL_TRACE_SLOTS);
        for (size_t i = 0; i < count; i++, next++) {
            bits[i] = uppers[next >> 16] << 16 | (next & 0xffff);
        }
        size_t listed = st_list_jumps(bits, count, list);
        size_t met = 0;
        for (size_t i = 0; i < count; i++) {
            bool is_listed = met < listed && list[met] == i;
            assert_true(is_listed || !st_calls_cares(bits[i]));
            met += is_listed;
        }
        assert_int_equal(met, listed);
    }
}

static int make_file(void **state)
{
    (void)state;
    return close(mkstemp(path));
}

static int remove_file(void **state)
{
    (void)state;
    return unlink(path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_runs_come_back),
        cmocka_unit_test(an_access_seen_by_two_hooks_counts_once),
        cmocka_unit_test(misuse_is_told_of_once),
        cmocka_unit_test(a_killed_simulator_leaves_whole_chunks),
        cmocka_unit_test(a_full_disk_is_an_error),
        cmocka_unit_test(the_fast_search_misses_no_jump),
    };
    return cmocka_run_group_tests(tests, make_file, remove_file);
}
