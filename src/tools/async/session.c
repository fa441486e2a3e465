#include "tools/async/session.h"

#include <inttypes.h>

#include "arch/arch.h"
#include "arch/riscv/decode.h"
#include "module/symbols_by_name.h"
#include "rust/merged_polls.h"
#include "tools/async/guest/snapshot.h"

#define THREAD_POINTER 4          /* x4 */
#define STACK_REACH (64 * ST_KIB) /* a stack pointer further down is on another stack */
#define SECOND_TRY 16             /* the hits in a space at which its owner is sought again */
#define LAST_TRY 256

/* The outermost future of the kernel that a hart has entered last. */
struct hart_root {
    uint64_t hart;
    uint64_t sp;
    struct st_future_id driver;
};

struct watch {
    const struct st_guest_program *program;
    uint64_t runtime_addr;
    const char *function;
};

struct st_session {
    struct st_guest guest;
    struct st_target *target;
    const struct st_settings *settings;
    bool is_tracing;
    bool was_traced;
    struct st_map breakpoints; /* by runtime address: the size of its instruction, plus one */
    ST_VEC(struct watch) watches;
    const char *watched;
    ST_VEC(struct hart_root) hart_roots;
    struct st_arena arena;
};

#define EACH_PROGRAM(program, session)                                                             \
    for (struct st_guest_program *program = (session)->guest.programs;                             \
         (program) < (session)->guest.programs + (session)->guest.program_count; (program)++)

static bool check_machine(struct st_session *session, const struct st_guest_program *program,
                          struct st_error *err)
{
    const struct st_elf *elf = program->module->elf;
    const struct st_guest_program *first = &session->guest.programs[0];
    unsigned xlen = elf->is_64 ? 64 : 32;
    if (!st_arch_of_elf(elf) || elf->machine != first->module->elf->machine ||
        elf->is_64 != first->module->elf->is_64) {
        return program == first
                   ? st_fail(err, "%s: is for a machine that we do not know", program->given.path)
                   : st_fail(err, "%s: is for another machine than %s", program->given.path,
                             first->given.path);
    }
    struct st_target *target = session->target;
    if (target->arch && target->arch != elf->arch) {
        return st_fail(err, "%s: is for another machine than the %u-bit %starget at %s",
                       program->given.path, target->arch->word_size * 8U,
                       st_arch_is_riscv(target->arch) ? "RISC-V " : "", target->name);
    }
    session->guest.machine.xlen = xlen;
    return true;
}

/* Programs in other languages may stand beside those in Rust. */
static bool open_catalogs(struct st_session *session, struct st_error *err)
{
    bool has_any = false;
    for (int pass = 0; pass < 2; pass++) {
        EACH_PROGRAM (program, session) {
            if (program->catalog || (pass == 1 && !has_any)) {
                continue;
            }
            program->catalog = st_rust_index_open(program->module, err);
            if (!program->catalog && err->code != ENODATA) {
                return false;
            }
            if (!program->catalog && pass == 1) {
                st_warn(&session->settings->warner, "%s", err->message);
            }
            has_any |= program->catalog != NULL;
        }
    }
    return has_any;
}

static bool open_programs(struct st_session *session, const struct st_session_options *options,
                          struct st_error *err)
{
    struct st_guest *guest = &session->guest;
    if (options->program_count == 0 || options->program_count > ST_SESSION_MAX_PROGRAMS) {
        return st_fail(err, "name from 1 to %d programs", ST_SESSION_MAX_PROGRAMS);
    }
    guest->programs = calloc(options->program_count, sizeof *guest->programs);
    guest->instances = st_instances_new(0);
    if (!guest->programs || !guest->instances) {
        return st_fail_memory(err);
    }
    for (size_t i = 0; i < options->program_count; i++) {
        struct st_guest_program *program = &guest->programs[guest->program_count++];
        if (!st_guest_program_open(program, &options->programs[i], options->settings, err) ||
            !check_machine(session, program, err)) {
            return false;
        }
    }
    return open_catalogs(session, err) &&
           (st_guest_choose_signatures(guest->programs, guest->program_count) ||
            st_fail_memory(err));
}

struct st_session *st_session_open(const struct st_session_options *options, struct st_error *err)
{
    struct st_session *session = calloc(1, sizeof *session);
    if (!session) {
        (void)st_fail_memory(err);
        return NULL;
    }
    st_arena_init(&session->arena);
    session->target = options->target;
    session->settings = options->settings;
    session->guest.machine.target = options->target;
    session->guest.arena = &session->arena;
    if (!open_programs(session, options, err)) {
        st_session_close(session);
        return NULL;
    }
    return session;
}

void st_session_close(struct st_session *session)
{
    if (!session) {
        return;
    }
    st_instances_free(session->guest.instances);
    EACH_PROGRAM (program, session) {
        st_guest_program_close(program);
    }
    free(session->guest.programs);
    st_guest_free(&session->guest);
    st_map_free(&session->breakpoints);
    st_vec_free(&session->watches);
    st_vec_free(&session->hart_roots);
    st_arena_free(&session->arena);
    free(session);
}

/* For a call that has failed: the target's cause, if it has one. */
static bool fail(struct st_session *session, struct st_error *err)
{
    return st_target_check(session->target, err) && st_fail_memory(err);
}

/* `present` has the breakpoints that the target has already, besides those of the session. */
static bool want_breakpoint(struct st_session *session, const struct st_map *present,
                            const struct st_guest_program *program, uint64_t runtime_addr)
{
    struct st_target *target = session->target;
    if (st_map_get(&session->breakpoints, runtime_addr)) {
        return true;
    }
    uint64_t entry = present ? st_map_get(present, runtime_addr) : 0;
    if (!entry) {
        struct st_slice code = st_guest_program_bytes(program, runtime_addr, 1);
        bool is_riscv = program->module->elf->machine == EM_RISCV && code.length;
        unsigned size = is_riscv ? st_rv_size((uint8_t)code.text[0]) : 0;
        entry = st_target_set_breakpoint(target, runtime_addr, size) ? size + 1 : 0;
    }
    return entry && st_map_put(&session->breakpoints, runtime_addr, entry);
}

static bool arm_new_probes(struct st_session *session, const struct st_map *present,
                           struct st_guest_program *program)
{
    bool ok = true;
    while (ok && program->plan && program->armed_count < program->plan->probes.count) {
        const struct st_probe *probe = &program->plan->probes.items[program->armed_count++];
        ok = want_breakpoint(session, present, program, probe->elf_addr + program->given.bias);
    }
    return ok;
}

/* A new process may get the tables of one that has ended, and only its start shows that. Or 0. */
static uint64_t entry_of(const struct st_session *session, const struct st_guest_program *program)
{
    const struct st_elf *elf = program->module->elf;
    uint64_t entry = elf->entry + program->given.bias;
    bool may_be_process = elf->machine == EM_RISCV && session->guest.program_count > 1;
    return may_be_process && program->plan && program->plan->probes.count > 0 &&
                   st_guest_program_has_code(program, entry)
               ? entry
               : 0;
}

/* Sets and clears what it takes for the target to have just the breakpoints that are wanted. */
static bool rearm(struct st_session *session, struct st_error *err)
{
    struct st_target *target = session->target;
    struct st_map old = session->breakpoints;
    session->breakpoints = (struct st_map){0};
    bool ok = true;
    EACH_PROGRAM (program, session) {
        program->armed_count = 0;
        ok = ok && (!session->is_tracing || arm_new_probes(session, &old, program));
        ok = ok && (!session->is_tracing || !entry_of(session, program) ||
                    want_breakpoint(session, &old, program, entry_of(session, program)));
    }
    ST_VEC_EACH (watch, &session->watches) {
        ok = ok && want_breakpoint(session, &old, watch->program, watch->runtime_addr);
    }
    for (size_t i = 0; old.entries && i <= old.mask; i++) {
        struct st_map_entry entry = old.entries[i];
        if (entry.value && !st_map_get(&session->breakpoints, entry.key)) {
            ok &= st_target_clear_breakpoint(target, entry.key, (unsigned)entry.value - 1);
        }
    }
    st_map_free(&old);
    return ok || fail(session, err);
}

static bool read_functions(struct st_session *session, struct st_error *err)
{
    EACH_PROGRAM (program, session) {
        if (program->catalog && !program->functions &&
            !(program->functions = st_functions_read(program->module, err))) {
            return false;
        }
    }
    return true;
}

static bool check_whitelist(struct st_session *session, const struct st_whitelist *whitelist,
                            struct st_error *err)
{
    struct st_functions *all[ST_SESSION_MAX_PROGRAMS];
    size_t count = 0;
    EACH_PROGRAM (program, session) {
        all[count] = program->functions;
        count += program->functions != NULL;
    }
    return st_whitelist_check(whitelist, all, count, &session->settings->warner, err);
}

static bool make_plans(struct st_session *session, const struct st_plan_options *options,
                       struct st_plan **plans, struct st_error *err)
{
    bool has_root = false;
    for (size_t i = 0; i < session->guest.program_count; i++) {
        const struct st_guest_program *program = &session->guest.programs[i];
        if (!program->functions) {
            continue;
        }
        plans[i] = st_plan_open(program->functions, options, err);
        if (!plans[i]) {
            return false;
        }
        has_root |= plans[i]->has_root;
    }
    return has_root || !options->root ||
           st_fail(err, "no program has a function called %s; `async list` shows their names",
                   options->root);
}

bool st_session_trace(struct st_session *session, const struct st_whitelist *whitelist,
                      const char *root, struct st_error *err)
{
    struct st_plan *plans[ST_SESSION_MAX_PROGRAMS] = {0};
    struct st_plan_options options = {whitelist, root};
    bool ok = read_functions(session, err) && check_whitelist(session, whitelist, err) &&
              make_plans(session, &options, plans, err);
    for (size_t i = 0; i < session->guest.program_count; i++) {
        struct st_guest_program *program = &session->guest.programs[i];
        st_plan_close(ok ? program->plan : plans[i]);
        program->plan = ok ? plans[i] : program->plan;
    }
    if (!ok) {
        return false;
    }
    EACH_PROGRAM (program, session) {
        if (program->plan && !st_instances_note_plan(session->guest.instances, program->plan)) {
            return st_fail_memory(err);
        }
    }
    if (session->was_traced && !session->is_tracing) {
        st_instances_note_gap(session->guest.instances);
    }
    session->is_tracing = session->was_traced = true;
    return rearm(session, err);
}

void st_session_note_start(struct st_session *session)
{
    st_instances_note_start(session->guest.instances);
}

bool st_session_stop_tracing(struct st_session *session, struct st_error *err)
{
    session->is_tracing = false;
    session->watches.count = 0;
    return rearm(session, err);
}

static bool watch_in(struct st_session *session, const struct st_guest_program *program,
                     const char *name, bool *is_complete)
{
    st_u64s entries = {0};
    struct st_found_symbol symbol;
    bool ok = true;
    if (program->functions) {
        st_probes_entries(program->functions, name, &entries, is_complete);
    }
    if (ok && entries.count == 0 &&
        st_module_find_symbol(program->module, st_slice_of(name), &symbol) == 0 &&
        symbol.space == ST_SPACE_CODE) {
        ok = st_vec_push(&entries, symbol.elf_addr);
    }
    ST_VEC_EACH (entry, &entries) {
        ok = ok && st_vec_push(&session->watches,
                               (struct watch){program, *entry + program->given.bias, name});
    }
    st_vec_free(&entries);
    return ok;
}

bool st_session_watch(struct st_session *session, const char *function, struct st_error *err)
{
    size_t before = session->watches.count;
    bool is_complete = true;
    if (!read_functions(session, err)) {
        return false;
    }
    EACH_PROGRAM (program, session) {
        if (program->functions && !st_merged_check_unshared(program->functions, function, err)) {
            return false;
        }
        if (!watch_in(session, program, function, &is_complete)) {
            return st_fail_memory(err);
        }
    }
    if (session->watches.count == before) {
        return is_complete ? st_fail(err, "no program has a function called %s", function)
                           : st_fail(err, "%s is inlined wherever it is called", function);
    }
    if (!is_complete) {
        st_warn(&session->settings->warner, "inlined calls of %s give no snapshot", function);
    }
    return rearm(session, err);
}

static struct hart_root *root_of(struct st_session *session, const struct st_hart *hart)
{
    ST_VEC_EACH (root, &session->hart_roots) {
        if (root->hart == hart->thread.tid) {
            return root;
        }
    }
    return st_vec_push(&session->hart_roots, (struct hart_root){hart->thread.tid})
               ? st_vec_last(&session->hart_roots)
               : NULL;
}

static void note_kernel_poll(struct hart_root *root, const struct st_guest_program *program,
                             const struct st_registers *registers, unsigned xlen)
{
    const struct st_probe *probe =
        st_plan_probe_at(program->plan, registers->pc - program->given.bias);
    uint64_t sp = registers->values[ST_RV_SP];
    if (probe && probe->role == ST_PROBE_ENTER && probe->function->kind != ST_FUNCTION_SYNC &&
        (sp >= root->sp || root->sp - sp > STACK_REACH)) {
        uint64_t future = registers->values[probe->future.base] + (uint64_t)probe->future.offset;
        root->sp = sp;
        root->driver = (struct st_future_id){probe->function->type, st_rv_wrap(future, xlen)};
    }
}

/* A hart gets to user code from inside the poll of the kernel that it began last. */
static bool note_driver(struct st_session *session, const struct st_guest_program *program,
                        struct st_guest_space *space, const struct st_hart *hart)
{
    struct hart_root *root = root_of(session, hart);
    if (root && !space->view.is_user) {
        note_kernel_poll(root, program, &hart->thread.registers, session->guest.machine.xlen);
    } else if (root && root->driver.type) {
        space->has_several_polled |=
            space->polled.type && (space->polled.type != root->driver.type ||
                                   space->polled.runtime_addr != root->driver.runtime_addr);
        space->polled = root->driver;
    }
    return root != NULL;
}

/* A future may not show its process before it has suspended, so this tries a few times. */
static bool seek_owner(struct st_session *session, struct st_guest_space *space,
                       const struct st_hart *hart)
{
    uint64_t hits = ++space->hit_count;
    bool is_due = hits == 1 || hits == SECOND_TRY || hits == LAST_TRY;
    return !is_due || space->task.type || !space->view.is_user ||
           !session->target->has_physical_memory ||
           st_span_find_owner(&session->guest, space, hart);
}

static bool count_hit(struct st_session *session, struct st_guest_program *program,
                      struct st_guest_space *space, const struct st_hart *hart)
{
    const struct st_registers *registers = &hart->thread.registers;
    uint64_t elf_addr = registers->pc - program->given.bias;
    if (session->is_tracing && space->view.is_user && registers->pc == entry_of(session, program)) {
        st_guest_restart_process(&session->guest, space,
                                 (size_t)(program - session->guest.programs));
    }
    if (!session->is_tracing || !program->plan || !st_plan_probe_at(program->plan, elf_addr)) {
        return true;
    }

    /* A user's thread may move to another hart in the middle of a poll. */
    struct st_memory memory = st_view_memory(&space->view);
    struct st_moment moment = {
        space->number, space->view.is_user ? registers->values[THREAD_POINTER] : hart->thread.tid};
    return (hart->privilege == ST_PRIVILEGE_NONE || note_driver(session, program, space, hart)) &&
           st_instances_hit(session->guest.instances, program->plan, elf_addr, &moment, registers,
                            &memory) &&
           arm_new_probes(session, NULL, program) && seek_owner(session, space, hart);
}

enum st_hit st_session_hit(struct st_session *session, const struct st_hart *hart,
                           struct st_error *err)
{
    uint64_t pc = hart->thread.registers.pc;
    if (!st_map_get(&session->breakpoints, pc)) {
        return ST_HIT_FOREIGN;
    }
    struct st_guest_space *space;
    st_guest_memory_invalidate(&session->guest.machine);
    struct st_guest_program *program = st_guest_locate_hart(&session->guest, hart, &space);
    if ((program && !count_hit(session, program, space, hart)) || session->guest.out_of_memory ||
        !st_guest_is_readable(&session->guest)) {
        fail(session, err);
        return ST_HIT_FAILED;
    }
    ST_VEC_EACH (watch, &session->watches) {
        if (watch->program == program && watch->runtime_addr == pc) {
            session->watched = watch->function;
            return ST_HIT_WATCHED;
        }
    }
    return ST_HIT_HANDLED;
}

const char *st_session_watched(const struct st_session *session)
{
    return session->watched;
}

size_t st_session_program_of(struct st_session *session, const struct st_hart *hart)
{
    struct st_guest_space *space;
    st_guest_memory_invalidate(&session->guest.machine);
    const struct st_guest_program *program = st_guest_locate_hart(&session->guest, hart, &space);
    return program ? (size_t)(program - session->guest.programs) : ST_NO_PROGRAM;
}

bool st_session_snapshot(struct st_session *session, bool wants_locals, struct st_async_tree *tree,
                         struct st_error *err)
{
    st_guest_memory_invalidate(&session->guest.machine);
    tree->target = st_untyped_new(&tree->arena, st_slice_of(session->target->name));
    return st_guest_snapshot(&session->guest, wants_locals, tree, err);
}

bool st_session_check_programs(struct st_session *session, bool is_final, struct st_error *err)
{
    const struct st_warner *warner = &session->settings->warner;
    bool has_any = false;
    EACH_PROGRAM (program, session) {
        has_any |= program->was_found;
        if (program->was_found || program->was_reported || !(program->has_difference || is_final)) {
            continue;
        }
        program->was_reported = true;
        if (program->has_difference) {
            st_warn(warner,
                    "%s does not match the target's memory, which differs at 0x%" PRIx64
                    "; is it another build?",
                    program->given.path, program->difference);
        } else {
            st_warn(warner, "%s was not seen in the target's memory", program->given.path);
        }
    }
    return has_any || !is_final ||
           st_fail(err, "%s: none of the programs is in the target's memory",
                   session->target->name);
}

bool st_session_seek_kernel(struct st_session *session, struct st_error *err)
{
    st_harts harts = {0};
    st_guest_memory_invalidate(&session->guest.machine);
    bool ok = st_machine_read_harts(&session->guest.machine, &harts);
    if (ok) {
        st_guest_scan_kernel(&session->guest, harts.items, harts.count);
    }
    st_vec_free(&harts);
    return ok ? st_session_check_programs(session, false, err) : fail(session, err);
}

bool st_session_annotate(struct st_session *session, struct st_async_tree *tree,
                         struct st_error *err)
{
    struct st_instances *instances = session->guest.instances;
    struct st_moment now = {session->guest.kernel.number};
    bool ok = true;
    EACH_PROGRAM (program, session) {
        ok = ok && (!program->plan || st_instances_decorate(instances, program->plan, &now, tree, 0,
                                                            tree->nodes.count));
    }
    return (ok && st_instances_report(instances, ST_HISTORY_BRIEF, tree)) || st_fail_memory(err);
}
