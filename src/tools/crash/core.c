#include "tools/crash/core.h"

#include <inttypes.h>
#include <signal.h>

#include "target/core/build_check.h"
#include "target/core/core.h"
#include "tools/crash/stacks.h"

#define PUSH_REACH 4096 /* how far below the stack pointer a function may write */
#define LARGEST_FRAME (16 * ST_MIB)

static bool is_stack_overflow(const struct st_core *core)
{
    uint64_t sp = core->threads.items[0].registers.values[core->arch->sp];
    uint64_t fault = core->signal.fault_addr;
    const struct st_mapping *stack = st_core_mapping_at(core, sp);
    if (fault < sp) {
        return sp - fault <= PUSH_REACH;
    }

    /* A large frame takes the stack pointer out of the stack before anything is written. */
    return fault - sp < LARGEST_FRAME && !(stack && (stack->flags & ST_MAPPING_WRITE)) &&
           core->threads.items[0].registers.pc != fault;
}

static const char *describe_cause(struct st_crash *crash, const struct st_core *core)
{
    const struct st_core_signal *signal = &core->signal;
    if (!signal->has_details) {
        return NULL;
    }
    if (signal->code <= 0) {
        bool is_own = signal->sender == core->pid;
        return is_own ? NULL : st_crash_printf(crash, "sent by process %u", signal->sender);
    }

    const char *what = NULL;
    if (signal->number == SIGSEGV && (signal->code == SEGV_MAPERR || signal->code == SEGV_ACCERR)) {
        if (is_stack_overflow(core)) {
            return st_crash_printf(crash, "stack overflow at %#" PRIx64, signal->fault_addr);
        }
        what = signal->code == SEGV_MAPERR ? "is not mapped" : "does not allow this access";
    } else if (signal->number == SIGBUS && signal->code != SI_KERNEL) {
        what = signal->code == BUS_ADRALN ? "is misaligned" : "has no storage behind it";
    }
    return what ? st_crash_printf(crash, "address 0x%" PRIx64 " %s", signal->fault_addr, what)
                : NULL;
}

/* A return address that follows no call casts doubt on a file that no build id vouches for. */
static void check_stray(struct st_crash *crash, struct st_target *target,
                        const struct st_thread *thread, uint64_t return_addr)
{
    struct st_location place;
    if (!st_address_space_locate(target->space, return_addr - 1, &place) ||
        place.area.image->mapping.build_id.size > 0) {
        return;
    }

    struct st_build_check check;
    struct st_error why;
    st_build_check_begin(&check, place.query.module);
    st_check_core_returns(&check, target, thread, place.query.module);
    if (st_build_verdict(&check, &why) != ST_FIT_REFUTED) {
        return;
    }

    const char *path = place.area.image->path;
    ST_VEC_EACH (known, &crash->modules) {
        if (strcmp(known->path, path) == 0) {
            return;
        }
    }
    ST_VEC_EACH (frame, &crash->frames) {
        if (frame->result.module && strcmp(frame->result.module, path) == 0) {
            frame->result = (struct symtrail_result){.module = frame->result.module,
                                                     .elf_address = frame->result.elf_address,
                                                     .reason = SYMTRAIL_MODULE_MISMATCHED};
        }
    }
    *st_crash_add_module(crash) = (struct st_crash_module){
        .path = path,
        .problem = st_crash_string(crash, st_slice_of(why.message)),
    };
}

bool st_crash_read_core(struct symtrail *symbolizer, const char *path, const char *exe,
                        struct st_crash *crash, struct st_error *err)
{
    struct st_target *target = st_target_open_core(symbolizer, path, exe, err);
    if (!target) {
        return false;
    }
    const struct st_core *core = target->core;
    if (core->missing_size > 0) {
        st_warn(&symbolizer->settings.warner,
                "%s: truncated: its last %" PRIu64 " bytes are missing", path, core->missing_size);
    }

    st_stops stops ST_AUTO_FREE = {0};
    if (!st_crash_unwind_target(crash, target, &stops, err)) {
        return false;
    }
    crash->program = target->program;
    crash->signal = core->signal.number;
    crash->cause = describe_cause(crash, core);
    crash->threads.items[0].crashed = core->signal.number != 0;
    st_crash_name_frames(crash, target);
    for (size_t i = 0; i < stops.count; i++) {
        if (stops.items[i].reason == ST_STOP_NO_CALL) {
            check_stray(crash, target, &target->threads.items[i], stops.items[i].address);
        }
    }
    return true;
}
