#include "tools/trace/replay/replay.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "arch/riscv/encoding.h"
#include "base/must.h"
#include "tools/trace/input_stream.h"
#include "tools/trace/replay/host_calls.h"
#include "tools/trace/replay/image.h"

#define CSR_MHARTID 0xf14
#define RV64_RESET_STATUS 0xa00000000 /* SXL and UXL say 64 bits */
#define PLAIN_EVENTS                                                                               \
    (ST_DID_LOAD | ST_DID_STORE | ST_DID_LACK_RESULT | ST_DID_LACK_STORED | ST_DID_LEARN)

static void warn_of_difference(struct st_replayer *replay, const struct st_diff_step *step)
{
    if (replay->has_differed) {
        return;
    }
    replay->has_differed = true;
    st_warn(replay->warner, "%s: instruction %" PRIu64 ", at %#" PRIx64 ", %s", replay->facts->name,
            step->index, step->pc,
            replay->facts->has_writes
                ? "differs from the model, and the log's values are used; see 'trace diff'"
                : "differs from the model, so the values from before it are dropped, and some of "
                  "them may not be the core's; see 'trace diff'");
}

/*
 * For a trace without values. Stacks are often found by mhartid, and the privilege is lost with
 * mstatus. Only QEMU and Spike have this boot ROM, and they have all three modes.
 */
static void assume_reset(struct st_replayer *replay)
{
    struct st_iss *iss = replay->iss;
    st_iss_set_csr(iss, CSR_MHARTID, replay->hart);
    if (replay->next->pc == ST_RV_BOOT_ROM) {
        iss->isa.present |= ST_EXT_SUPERVISOR | ST_EXT_USER;
        st_iss_set_csr(iss, ST_CSR_MSTATUS, iss->isa.xlen == 64 ? RV64_RESET_STATUS : 0);
    }
}

static void arrive(struct st_replayer *replay)
{
    struct st_iss *iss = replay->iss;
    const struct st_diff_step *step = replay->next;
    uint64_t untold_traps = replay->follower->findings.untold_traps;
    bool is_expected = iss->pc == step->pc || iss->pc_state != ST_PC_KNOWN;
    if (!st_follower_arrive(replay->follower, step)) {
        warn_of_difference(replay, step);
        if (!replay->facts->has_writes) {
            st_follower_resume(replay->follower);
        }
        iss->pc = step->pc;
        iss->pc_state = ST_PC_KNOWN;
        is_expected = false;
    }
    replay->is_plain &= is_expected && untold_traps == replay->follower->findings.untold_traps;

    if (ST_UNLIKELY(!replay->has_image) && replay->follower->has_program) {
        replay->has_image = true;
        st_image_load(replay->program, step->pc, iss->ram);
    }
    if (ST_UNLIKELY(replay->input.taken == 0) && !replay->facts->has_writes) {
        assume_reset(replay);
    }
}

static void look_ahead(struct st_replayer *replay)
{
    const struct st_diff_step *second = st_diff_input_peek(&replay->input, 1);
    replay->next = second ? second - 1 : st_diff_input_peek(&replay->input, 0);
    if (replay->next) {
        arrive(replay);
    }
}

static bool start(struct st_replayer *replay, struct st_error *err)
{
    const struct st_trace_facts *facts = replay->facts;
    if (!st_diff_input_peek(&replay->input, 0)) {
        return st_replay_check(replay, err) &&
               st_fail_as(err, ESRCH, "%s: it has no instruction of that hart; see --hart",
                          facts->name);
    }
    if (facts->has_gaps) {
        return st_fail(err, "%s: it leaves instructions out, so values cannot be recomputed",
                       facts->name);
    }
    if (!st_follower_accepts(facts, err)) {
        return false;
    }

    const struct st_trace_symbol *tohost = st_trace_symbol_named(replay->program, "tohost");
    replay->marks_devices = strcmp(facts->format, "symtrail") == 0;
    replay->options.program = replay->program;
    replay->options.tohost = tohost ? tohost->start : 0;
    replay->options.ignored_fields = ST_FIELD_BITS;
    replay->follower = st_follower_new(&replay->options, facts, err);
    if (!replay->follower) {
        return false;
    }

    replay->iss = replay->follower->iss;
    replay->iss->on_host_call = st_replay_host_call;
    replay->iss->context = replay;
    look_ahead(replay);
    return true;
}

struct st_replayer *st_replay_open(const struct st_replay_source *source, struct st_error *err)
{
    struct st_trace_options options = source->options;
    options.wants_accesses = options.wants_writes = options.wants_all_state = true;
    options.has_hart = true;
    options.first_index = 0;

    struct st_replayer *replay = st_xnew(struct st_replayer);
    replay->program = options.program;
    replay->warner = options.warner;
    replay->hart = options.hart;
    replay->last = &replay->input.last;
    replay->input.reader = st_trace_open(source->path, &options, err);
    replay->facts = replay->input.reader ? st_trace_facts(replay->input.reader) : NULL;
    if (!replay->input.reader || !start(replay, err)) {
        st_replay_close(replay);
        return NULL;
    }
    return replay;
}

void st_replay_close(struct st_replayer *replay)
{
    if (replay) {
        st_follower_free(replay->follower);
        st_map_free(&replay->dma_devices);
        st_diff_input_free(&replay->input);
        st_trace_close(replay->input.reader);
        free(replay);
    }
}

static void adopt_store(struct st_iss *iss, const struct st_access *access)
{
    uint64_t value = htole64(access->value);
    bool has_value = access->has_value && access->size <= sizeof value;
    for (unsigned i = 0; i < access->size; i++) {
        uint64_t physical;
        if (!st_iss_peek_physical(iss, access->address + i, &physical)) {
            st_ram_forget_all(iss->ram);
            return;
        }
        st_ram_write(iss->ram, physical, has_value ? (const uint8_t *)&value + i : NULL, 1);
    }
    if (!access->size) {
        st_ram_forget_all(iss->ram);
    }
}

static bool tells_all(const struct st_replayer *replay, enum st_trace_field field)
{
    const struct st_trace_facts *facts = replay->facts;
    return (field == ST_FIELD_ACCESSES ? facts->has_accesses : facts->has_writes) &&
           !(facts->spotty_fields & field);
}

/* The model has not done what the core did. A log that has registers tells what that was. */
static ST_NOINLINE void adopt(struct st_replayer *replay, const struct st_diff_step *step,
                              enum st_follow_status status)
{
    struct st_iss *iss = replay->iss;
    if (status == ST_FOLLOW_DIFFERS) {
        warn_of_difference(replay, step);
    }
    replay->may_have_stored |= replay->is_lacking && !tells_all(replay, ST_FIELD_ACCESSES);
    replay->may_have_written = replay->is_lacking && !tells_all(replay, ST_FIELD_REGISTERS);
    if (!replay->facts->has_writes || replay->may_have_written) {
        st_follower_resume(replay->follower);
        return;
    }

    if (iss->events & (ST_DID_LOAD | ST_DID_STORE)) {
        st_iss_amend_access(iss, (struct st_partial){0});
    }
    if (replay->may_have_stored) {
        st_ram_forget_all(iss->ram);
    }
    if (iss->events & ST_DID_TRAP || step->trap) {
        st_iss_forget_trap(iss);
    }
    for (uint32_t i = 0; i < step->access_count; i++) {
        if (step->accesses[i].op == ST_STORE) {
            adopt_store(iss, &step->accesses[i]);
        }
    }

    st_iss_forget_register(iss, iss->op->rd);
    for (const struct st_write *write = step->writes; write < step->writes + step->write_count;
         write++) {
        if (write->reg < ST_FIRST_CSR) {
            st_iss_set_register(iss, write->reg, write->value);
        } else if (st_is_csr(write->reg)) {
            st_iss_set_csr(iss, write->reg - ST_FIRST_CSR, write->value);
        }
    }
    iss->pc_state = ST_PC_UNKNOWN;
}

/* The model forgets constants with the rest of a page, and never has those of a library. */
static ST_NOINLINE void load_constant(struct st_replayer *replay)
{
    struct st_iss *iss = replay->iss;
    const struct st_iss_op *op = iss->op;
    uint8_t bytes[sizeof(uint64_t)] = {0};

    /* The boot ROM has data of its own, where a user program may later have its constants. */
    bool is_in_rom = !replay->has_image && replay->next->pc - ST_RV_BOOT_ROM < ST_RV_BOOT_ROM_SIZE;
    if (is_in_rom || iss->events & ST_DID_STORE || !replay->loaded.size ||
        !st_image_read_constant(replay->program, iss, iss->access.address, bytes,
                                op->access_size)) {
        return;
    }

    uint64_t value = st_load64(bytes, false);
    st_iss_amend_access(iss, (struct st_partial){value, UINT64_MAX});
    if (op->operation == ST_OP_FLOAD) {
        value |= op->unused_bits ? ST_NAN_BOX : 0;
    } else if (op->operation != ST_OP_LOAD_UNSIGNED) {
        value = st_fill_sign(value, 64 - 8U * op->access_size);
    }
    st_iss_set_register(iss, op->rd, value);
}

/* Several accesses of one instruction count as one that covers them all. */
static void widen_span(struct st_replay_span *span, const struct st_access *access)
{
    uint64_t end = access->address + (access->size ?: 1);
    uint64_t start = span->size ? st_min(span->address, access->address) : access->address;
    end = span->size ? st_max(end, span->address + span->size) : end;
    *span = (struct st_replay_span){start, end - start};
}

static void note_accesses(struct st_replayer *replay, const struct st_diff_step *step,
                          enum st_follow_status status, bool has_base)
{
    const struct st_iss *iss = replay->iss;
    if (status == ST_FOLLOWED && has_base) {
        struct st_replay_span own = {iss->access.address, iss->access.size};
        replay->loaded = iss->events & ST_DID_LOAD ? own : replay->loaded;
        replay->stored = iss->events & ST_DID_STORE ? own : replay->stored;
        if (iss->events & (ST_DID_LOAD | ST_DID_STORE)) {
            bool has_value =
                !(iss->events & ST_DID_LACK_STORED) || iss->guide.told & ST_TOLD_STORED;
            replay->stored_value = (struct st_partial){iss->access.stored, has_value};
            return;
        }
    }

    for (uint32_t i = 0; i < step->access_count; i++) {
        const struct st_access *access = &step->accesses[i];
        if (access->op == ST_STORE) {
            replay->stored_value =
                (struct st_partial){access->value, access->has_value && !replay->stored.size};
        }
        widen_span(access->op == ST_STORE ? &replay->stored : &replay->loaded, access);
    }
    replay->may_have_stored |= iss->events & ST_DID_STORE && !replay->stored.size;
}

/*
 * A device that is given an address, or a page's number, may write to RAM whenever it is used. In a
 * trace without values, nothing else would show that.
 */
static void allow_for_dma(struct st_replayer *replay)
{
    const struct st_iss *iss = replay->iss;
    const struct st_memory_map *map = &replay->follower->map;
    const struct st_diff_step *step = replay->next;
    if (iss->events & ST_DID_LACK_ADDRESS) {
        return;
    }
    uint64_t physical = st_iss_physical(&iss->access, 0);
    bool is_device = replay->marks_devices && step->access_count
                         ? step->accesses->is_device
                         : !st_memory_map_is_ram(map, physical) && !replay->is_hosted;
    if (!is_device) {
        return;
    }

    uint64_t value = replay->stored_value.value;
    if (replay->stored.size >= sizeof(uint32_t) && replay->stored_value.known &&
        value >= ST_RV_PAGE &&
        (st_memory_map_is_ram(map, value) || st_memory_map_is_ram(map, value * ST_RV_PAGE))) {
        st_must(st_map_put(&replay->dma_devices, physical / ST_RV_PAGE, 1));
    }
    if (st_map_get(&replay->dma_devices, physical / ST_RV_PAGE)) {
        st_ram_forget_all(iss->ram);
        replay->may_have_stored = true;
    }
}

void st_replay_step(struct st_replayer *replay)
{
    struct st_iss *iss = replay->iss;
    const struct st_diff_step *step = replay->next;
    replay->loaded.size = replay->stored.size = replay->host_buffer.size = 0;
    replay->may_have_stored = replay->may_have_written = replay->has_called_host = false;
    if (replay->is_hosted && step->access_count) {
        st_memory_map_note(&replay->follower->map, ST_STACK_RAM, step->accesses->address);
    }

    uint64_t unknown = iss->unknown;
    replay->known_sp = unknown >> ST_RV_SP & 1 ? replay->known_sp : st_iss_register(iss, ST_RV_SP);
    enum st_follow_status status =
        st_follower_step(replay->follower, step, st_diff_input_peek(&replay->input, 1));
    const struct st_iss_op *op = iss->op;
    bool is_followed = status == ST_FOLLOWED && op->bits == (step->bits ?: op->bits);
    replay->has_trapped =
        st_step_has_trapped(step) || (is_followed && !step->trap && iss->events & ST_DID_TRAP);
    replay->is_lacking = status == ST_FOLLOW_LACKS;
    replay->rd = op->bits == (step->bits ?: op->bits) ? op->rd : 0;
    replay->rs1 = op->rs1;
    replay->is_plain = is_followed && !step->trap && !(iss->events & ~(unsigned)PLAIN_EVENTS) &&
                       (op->operation <= ST_OP_STORE || op->operation >= ST_OP_ADD);

    note_accesses(replay, step, status, !(unknown >> op->rs1 & 1));
    if (ST_UNLIKELY(status != ST_FOLLOWED)) {
        adopt(replay, step, status);
    } else if (ST_UNLIKELY(iss->events & ST_DID_LACK_RESULT) && iss->events & ST_DID_LOAD) {
        load_constant(replay);
    }
    if (is_followed && !replay->facts->has_writes && iss->events & (ST_DID_LOAD | ST_DID_STORE)) {
        allow_for_dma(replay);
    }
    st_diff_input_take(&replay->input);
    look_ahead(replay);
}

bool st_replay_check(const struct st_replayer *replay, struct st_error *err)
{
    if (replay->input.has_failed) {
        *err = replay->input.err;
        return false;
    }
    return !replay->iss || !replay->iss->ram->has_failed ||
           st_fail_as(err, ENOMEM, "%s: the model is out of memory, of which it has 4 GiB",
                      replay->facts->name);
}

size_t st_replay_read(const struct st_replayer *replay, struct st_iss *iss, uint64_t address,
                      void *bytes, size_t size)
{
    if (st_iss_peek(iss, address, bytes, size)) {
        return size;
    }

    size_t done = 0;
    for (uint8_t *to = bytes; done < size; done++) {
        if (!st_iss_peek(iss, address + done, to + done, 1) &&
            !st_image_read_constant(replay->program, iss, address + done, to + done, 1)) {
            break;
        }
    }
    return done;
}

bool st_replay_needs_file(const char *path, const char *what, struct st_error *err)
{
    struct stat status;
    bool is_stream =
        strcmp(path, "-") == 0 || (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
    return !is_stream || st_fail(err, "%s: %s reads the log twice, so save it to a file first",
                                 st_input_stream_name(path), what);
}
