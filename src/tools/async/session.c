#include "tools/async/session.h"

#include <inttypes.h>

#include "base/must.h"
#include "tools/async/guest/kernel_tasks.h"
#include "tools/async/guest/snapshot.h"

/* The hits in a user space at which its kernel task is searched for again. */
#define SECOND_TRY 16
#define LAST_TRY 256

struct st_session {
    struct st_guest guest;
    struct st_tracer *tracer;
    struct st_target *target;
    const struct st_warner *warner;
    bool is_tracing;
    bool was_traced;
    struct st_map breakpoints; /* by runtime address: its kind, plus one */
};

#define EACH_PROGRAM(program, session)                                                             \
    for (struct st_guest_elf *program = (session)->guest.programs;                                 \
         (program) < (session)->guest.programs + (session)->guest.program_count; (program)++)

static bool check_arch(struct st_session *session, const struct st_guest_elf *program,
                       struct st_error *err)
{
    const struct st_guest_elf *first = &session->guest.programs[0];
    const struct st_arch *arch = st_arch_of_elf(program->traced->module->elf);
    const struct st_target *target = session->target;
    if (program == first && !(arch && arch->convention)) {
        return st_fail(err, "%s: is for a machine that we do not know", program->given.path);
    }
    if (program != first && arch != session->guest.memory.arch) {
        return st_fail(err, "%s: is for another machine than %s", program->given.path,
                       first->given.path);
    }
    if (target->arch && target->arch != arch) {
        return st_fail(err, "%s: is for another machine than the %u-bit %starget at %s",
                       program->given.path, 8U * target->arch->word_size,
                       st_arch_is_riscv(target->arch) ? "RISC-V " : "", target->name);
    }
    session->guest.memory.arch = arch;
    session->guest.memory.system = st_system_arch_of(arch);
    return true;
}

/* Programs in other languages may stand beside those in Rust, and then get a warning. */
static bool open_indexes(struct st_session *session, struct st_error *err)
{
    bool has_any = false;
    EACH_PROGRAM (program, session) {
        program->index = st_rust_index_open(program->traced->module, ST_INDEX_TYPES, err);
        if (!program->index && err->code != ENODATA) {
            return false;
        }
        has_any |= program->index != NULL;
    }
    EACH_PROGRAM (program, session) {
        if (has_any && !program->index &&
            !(program->index = st_rust_index_open(program->traced->module, ST_INDEX_TYPES, err))) {
            st_warn(session->warner, "%s", err->message);
        }
    }
    return has_any;
}

static bool open_programs(struct st_session *session, const struct st_session_program *given,
                          size_t count, struct st_error *err)
{
    struct st_tracer *tracer = session->tracer;
    struct st_guest *guest = &session->guest;
    if (count == 0 || count > ST_SESSION_MAX_PROGRAMS) {
        return st_fail(err, "name from 1 to %d programs", ST_SESSION_MAX_PROGRAMS);
    }
    while (tracer->programs.count < count) {
        if (!st_tracer_add_path(tracer, given[tracer->programs.count].path, err)) {
            return false;
        }
    }

    guest->programs = st_must(st_arena_new(&guest->arena, struct st_guest_elf, count));
    guest->program_count = count;
    for (size_t i = 0; i < count; i++) {
        struct st_guest_elf *program = &guest->programs[i];
        *program = (struct st_guest_elf){.given = given[i], .traced = &tracer->programs.items[i]};
        if (!st_guest_elf_read(program, err) || !check_arch(session, program, err)) {
            return false;
        }
    }
    st_guest_choose_signatures(guest->programs, count);
    return open_indexes(session, err);
}

struct st_session *st_session_open(struct st_tracer *tracer, struct st_target *target,
                                   const struct st_session_program *programs, size_t count,
                                   struct st_error *err)
{
    struct st_session *session = st_xnew(struct st_session);
    session->tracer = tracer;
    session->target = target;
    session->warner = &tracer->symbolizer->settings.warner;
    st_tracer_begin_run(tracer, 0);
    st_guest_init(&session->guest, tracer, target);
    if (!open_programs(session, programs, count, err)) {
        st_session_close(session);
        return NULL;
    }
    return session;
}

void st_session_close(struct st_session *session)
{
    if (session) {
        st_tracer_end_run(session->tracer);
        st_guest_free(&session->guest);
        st_map_free(&session->breakpoints);
        free(session);
    }
}

/* For a request that the target has not carried out. */
static bool fail_to(struct st_session *session, const char *what, struct st_error *err)
{
    return st_target_check(session->target, err) &&
           st_fail_as(err, EIO, "%s: cannot %s", session->target->name, what);
}

/* `present` has the breakpoints that the target has already, besides those of the session. */
static bool want_breakpoint(struct st_session *session, const struct st_map *present,
                            const struct st_guest_elf *program, uint64_t elf_addr)
{
    const struct st_arch *arch = session->guest.memory.arch;
    uint64_t runtime_addr = elf_addr + program->given.bias;
    if (st_map_get(&session->breakpoints, runtime_addr)) {
        return true;
    }
    uint64_t entry = st_map_get(present, runtime_addr);
    if (!entry) {
        struct st_slice code = st_guest_elf_bytes(program, runtime_addr, 1);
        unsigned kind =
            arch->breakpoint_kind && code.length ? arch->breakpoint_kind((uint8_t)code.text[0]) : 0;
        if (!st_target_set_breakpoint(session->target, runtime_addr, kind)) {
            return false;
        }
        entry = kind + 1;
    }
    return st_must(st_map_put(&session->breakpoints, runtime_addr, entry));
}

static bool arm_new_probes(struct st_session *session, const struct st_map *present,
                           struct st_guest_elf *program)
{
    const struct st_plan *plan = program->traced->plan;
    bool ok = true;
    while (ok && plan && program->armed_count < plan->probes.count) {
        ok = want_breakpoint(session, present, program,
                             plan->probes.items[program->armed_count++].elf_addr);
    }
    return ok;
}

/* A new process may get the page tables of one that has ended, and only its start shows that. */
static bool watches_entry(const struct st_session *session, const struct st_guest_elf *program)
{
    const struct st_traced_program *traced = program->traced;
    return session->guest.memory.system && session->guest.program_count > 1 && traced->plan &&
           traced->plan->probes.count > 0 &&
           st_guest_elf_has_code(program, traced->module->elf->entry + program->given.bias);
}

static bool arm_program(struct st_session *session, const struct st_map *present,
                        struct st_guest_elf *program)
{
    const struct st_map *triggers = &program->traced->triggers;
    program->armed_count = 0;
    bool ok = arm_new_probes(session, present, program) &&
              (!watches_entry(session, program) ||
               want_breakpoint(session, present, program, program->traced->module->elf->entry));
    for (size_t i = 0; ok && triggers->entries && i <= triggers->mask; i++) {
        ok = !triggers->entries[i].value ||
             want_breakpoint(session, present, program, triggers->entries[i].key);
    }
    return ok;
}

/* Sets and clears what it takes for the target to have just the breakpoints that are wanted. */
static bool rearm(struct st_session *session, struct st_error *err)
{
    struct st_map old = session->breakpoints;
    session->breakpoints = (struct st_map){0};
    bool ok = true;
    EACH_PROGRAM (program, session) {
        ok = ok && (!session->is_tracing || arm_program(session, &old, program));
    }
    for (size_t i = 0; old.entries && i <= old.mask; i++) {
        struct st_map_entry entry = old.entries[i];
        if (entry.value && !st_map_get(&session->breakpoints, entry.key)) {
            ok &= st_target_clear_breakpoint(session->target, entry.key, (unsigned)entry.value - 1);
        }
    }
    st_map_free(&old);
    return ok || fail_to(session, "change its breakpoints", err);
}

bool st_session_trace(struct st_session *session, const struct st_whitelist *whitelist,
                      const char *root, struct st_error *err)
{
    struct st_tracer *tracer = session->tracer;
    EACH_PROGRAM (program, session) {
        if (program->index && !st_tracer_read_functions(tracer, program->traced, err)) {
            return false;
        }
    }
    if (!st_tracer_check_whitelist(tracer, whitelist, err)) {
        return false;
    }
    if (!st_tracer_plan(tracer, &(struct st_plan_options){whitelist, root}, err)) {
        return err->code == ENOENT &&
               st_fail(err, "no program has a function called %s; `async list` shows their names",
                       root);
    }

    if (session->was_traced && !session->is_tracing) {
        st_instances_note_gap(tracer->instances);
    }
    session->is_tracing = session->was_traced = true;
    return rearm(session, err);
}

bool st_session_stop_tracing(struct st_session *session, struct st_error *err)
{
    session->is_tracing = false;
    return rearm(session, err);
}

bool st_session_add_trigger(struct st_session *session, const char *function, struct st_error *err)
{
    struct st_trigger trigger = {.function = function, .takes_symbols = true};
    if (!st_tracer_add_trigger(session->tracer, &trigger, err)) {
        return false;
    }
    if (!trigger.has_entries) {
        return trigger.is_complete ? st_fail(err, "no program has a function called %s", function)
                                   : st_fail(err, "%s is inlined wherever it is called", function);
    }
    if (!trigger.is_complete) {
        st_warn(session->warner, "inlined calls of %s give no snapshot", function);
    }
    return rearm(session, err);
}

/* A future may not show its process before it has suspended, so this tries a few times. */
static void find_kernel_task(struct st_session *session, struct st_guest_space *space,
                             const struct st_hart *hart)
{
    uint64_t hits = ++space->hit_count;
    if ((hits == 1 || hits == SECOND_TRY || hits == LAST_TRY) && !space->task.type &&
        space->view.is_user && session->target->has_physical_memory) {
        space->task = st_guest_task_of_hart(&session->guest, hart);
    }
}

static bool deliver_hit(struct st_session *session, struct st_guest_elf *program,
                        struct st_guest_space *space, const struct st_hart *hart)
{
    struct st_guest *guest = &session->guest;
    const struct st_traced_program *traced = program->traced;
    const struct st_registers *registers = &hart->thread.registers;
    uint64_t elf_addr = registers->pc - program->given.bias;
    uint64_t triggers = st_map_get(&traced->triggers, elf_addr);
    session->tracer->fired |= triggers & -triggers; /* the first one names the snapshot */
    if (space->view.is_user && elf_addr == traced->module->elf->entry &&
        watches_entry(session, program)) {
        st_guest_restart_process(guest, space, (size_t)(program - guest->programs));
    }
    const struct st_probe *probe = traced->plan ? st_plan_probe_at(traced->plan, elf_addr) : NULL;
    if (!probe) {
        return true;
    }
    if (hart->privilege != ST_PRIVILEGE_NONE) {
        st_guest_note_poll(guest, space, hart, probe);
    }

    /* A user's thread may move to another hart in the middle of a poll. */
    struct st_memory memory = st_view_memory(&space->view);
    struct st_moment moment = {
        .space = space->number,
        .thread = space->view.is_user ? registers->values[guest->memory.system->thread_pointer]
                                      : hart->thread.tid,
    };
    st_instances_hit(session->tracer->instances, traced->plan, elf_addr, &moment, registers,
                     &memory);
    if (!arm_new_probes(session, &(struct st_map){0}, program)) {
        return false;
    }
    find_kernel_task(session, space, hart);
    return true;
}

enum st_hit st_session_hit(struct st_session *session, const struct st_hart *hart,
                           struct st_error *err)
{
    if (!st_map_get(&session->breakpoints, hart->thread.registers.pc)) {
        return ST_HIT_FOREIGN;
    }
    struct st_guest_space *space;
    st_guest_memory_invalidate(&session->guest.memory);
    struct st_guest_elf *program = st_guest_locate_hart(&session->guest, hart, &space);
    if (program && session->is_tracing && !deliver_hit(session, program, space, hart)) {
        fail_to(session, "change its breakpoints", err);
        return ST_HIT_FAILED;
    }
    return st_target_check(session->target, err) ? ST_HIT_HANDLED : ST_HIT_FAILED;
}

const char *st_session_program_of(struct st_session *session, const struct st_hart *hart)
{
    struct st_guest_space *space;
    st_guest_memory_invalidate(&session->guest.memory);
    const struct st_guest_elf *program = st_guest_locate_hart(&session->guest, hart, &space);
    return program ? program->given.path : NULL;
}

void st_session_snapshot(struct st_session *session, bool wants_locals, struct st_async_tree *tree)
{
    st_guest_memory_invalidate(&session->guest.memory);
    tree->target = st_async_tree_format(tree, "%s", session->target->name);
    st_guest_snapshot(&session->guest, wants_locals, tree);
}

bool st_session_check_programs(struct st_session *session, bool is_final, struct st_error *err)
{
    bool has_any = false;
    EACH_PROGRAM (program, session) {
        has_any |= program->was_found;
        if (program->was_found || program->was_reported || !(program->has_difference || is_final)) {
            continue;
        }
        program->was_reported = true;
        if (program->has_difference) {
            st_warn(session->warner,
                    "%s does not match the target's memory, which differs at 0x%" PRIx64
                    "; is it another build?",
                    program->given.path, program->difference);
        } else {
            st_warn(session->warner, "%s was not seen in the target's memory", program->given.path);
        }
    }
    return has_any || !is_final ||
           st_fail(err, "%s: none of the programs is in the target's memory",
                   session->target->name);
}

bool st_session_find_kernel(struct st_session *session, struct st_error *err)
{
    ST_AUTO_FREE st_harts harts = {0};
    st_guest_memory_invalidate(&session->guest.memory);
    if (!st_read_harts(session->target, &harts)) {
        return fail_to(session, "read its registers", err);
    }
    st_guest_scan_kernel(&session->guest, &harts);
    return st_session_check_programs(session, false, err);
}
