#include "tools/async/session.h"

#include <stdio.h>

#include "base/must.h"
#include "tools/async/guest/kernel_tasks.h"
#include "tools/async/guest/loads.h"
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
    bool watches_loads; /* even without tracing */
    struct st_load_watch loads;
    struct st_map breakpoints; /* by runtime address: its kind, plus one */

    /* For st_session_stacks. */
    struct st_guest_space unknown_space;
    char hart_name[32];
};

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
    if (!st_guest_open_programs(&session->guest, programs, count, err)) {
        st_session_close(session);
        return NULL;
    }
    return session;
}

void st_session_compare_whole(struct st_session *session)
{
    session->guest.memory.may_read_much = true;
}

void st_session_close(struct st_session *session)
{
    if (session) {
        st_tracer_end_run(session->tracer);
        st_guest_free(&session->guest);
        st_map_free(&session->breakpoints);
        st_load_watch_free(&session->loads);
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
                            struct st_guest_image image, uint64_t elf_addr)
{
    const struct st_arch *arch = session->guest.memory.arch;
    uint64_t runtime_addr = elf_addr + image.bias;
    if (st_map_get(&session->breakpoints, runtime_addr)) {
        return true;
    }
    uint64_t entry = st_map_get(present, runtime_addr);
    if (!entry) {
        struct st_slice code = st_image_bytes(image, runtime_addr, 1);
        unsigned kind =
            arch->breakpoint_kind && code.length ? arch->breakpoint_kind((uint8_t)code.text[0]) : 0;
        if (!st_target_set_breakpoint(session->target, runtime_addr, kind)) {
            return false;
        }
        entry = kind + 1;
    }
    return st_must(st_map_put(&session->breakpoints, runtime_addr, entry));
}

/* A new process may get the page tables of one that has ended, and only its start shows that. */
static bool watches_entry(const struct st_session *session, struct st_guest_image image)
{
    const struct st_traced_program *traced = image.program->traced;
    return session->guest.memory.system && session->guest.program_count > 1 && traced->plan &&
           traced->plan->probes.count > 0 && !image.program->is_library &&
           st_image_has_code(image, traced->module->elf->entry + image.bias);
}

static bool is_watching(const struct st_session *session)
{
    return (session->is_tracing || session->watches_loads) && st_guest_has_loads(&session->guest);
}

/* Sets those that do not change while the plan grows. */
static bool arm_image(struct st_session *session, const struct st_map *present,
                      struct st_guest_image image)
{
    const struct st_traced_program *traced = image.program->traced;
    bool ok = true;
    if (is_watching(session)) {
        ST_AUTO_FREE st_u64s watched = {0};
        st_load_watch_breakpoints(&session->loads, image.program, &watched);
        ST_VEC_EACH (elf_addr, &watched) {
            ok = ok && want_breakpoint(session, present, image, *elf_addr);
        }
    }
    if (!session->is_tracing) {
        return ok;
    }

    const struct st_map *triggers = &traced->triggers;
    ok = ok && (!watches_entry(session, image) ||
                want_breakpoint(session, present, image, traced->module->elf->entry));
    for (size_t i = 0; ok && triggers->entries && i <= triggers->mask; i++) {
        ok = !triggers->entries[i].value ||
             want_breakpoint(session, present, image, triggers->entries[i].key);
    }
    return ok;
}

/* Sets the breakpoints of the placements and the probes that are new. */
static bool arm_new(struct st_session *session, const struct st_map *present)
{
    bool ok = true;
    ST_EACH_GUEST_ELF (program, &session->guest) {
        const struct st_plan *plan = session->is_tracing ? program->traced->plan : NULL;
        ST_VEC_EACH (placement, &program->placements) {
            struct st_guest_image image = {program, placement->bias};
            while (ok && plan && placement->armed_count < plan->probes.count) {
                ok = want_breakpoint(session, present, image,
                                     plan->probes.items[placement->armed_count++].elf_addr);
            }
            ok = ok && (placement->is_armed || arm_image(session, present, image));
            placement->is_armed = true;
        }
    }
    return ok;
}

/* Sets and clears what it takes for the target to have just the breakpoints that are wanted. */
static bool rearm(struct st_session *session, struct st_error *err)
{
    struct st_map old = session->breakpoints;
    session->breakpoints = (struct st_map){0};
    ST_EACH_GUEST_ELF (program, &session->guest) {
        ST_VEC_EACH (placement, &program->placements) {
            *placement = (struct st_placement){.bias = placement->bias};
        }
    }
    bool ok = arm_new(session, &old);
    for (size_t i = 0; old.entries && i <= old.mask; i++) {
        struct st_map_entry entry = old.entries[i];
        if (entry.value && !st_map_get(&session->breakpoints, entry.key)) {
            ok &= st_target_clear_breakpoint(session->target, entry.key, (unsigned)entry.value - 1);
        }
    }
    st_map_free(&old);
    return ok || fail_to(session, "change its breakpoints", err);
}

static void restart_watch(struct st_session *session)
{
    if (is_watching(session)) {
        st_load_watch_start(&session->loads, &session->guest);
    }
}

bool st_session_trace(struct st_session *session, const struct st_whitelist *whitelist,
                      const char *root, struct st_error *err)
{
    struct st_tracer *tracer = session->tracer;
    ST_EACH_GUEST_ELF (program, &session->guest) {
        if (program->index && !st_tracer_read_functions(tracer, program->traced, err)) {
            return false;
        }
    }

    /* Without Rust there is nothing to count, but a trigger may still ask for snapshots. */
    bool has_choice = tracer->functions.count > 0 || whitelist->rules.count > 0;
    if (has_choice && !st_tracer_check_whitelist(tracer, whitelist, err)) {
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
    restart_watch(session);
    return rearm(session, err);
}

bool st_session_stop_tracing(struct st_session *session, struct st_error *err)
{
    session->is_tracing = false;
    return rearm(session, err);
}

bool st_session_watch_loads(struct st_session *session, bool is_on, struct st_error *err)
{
    bool has_changed = is_on != session->watches_loads;
    session->watches_loads = is_on;
    if (has_changed) {
        restart_watch(session);
    }
    return !has_changed || rearm(session, err);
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

static void deliver_hit(struct st_session *session, struct st_guest_image image,
                        struct st_guest_space *space, const struct st_hart *hart)
{
    struct st_guest *guest = &session->guest;
    const struct st_traced_program *traced = image.program->traced;
    const struct st_registers *registers = &hart->thread.registers;
    uint64_t elf_addr = registers->pc - image.bias;
    uint64_t triggers = st_map_get(&traced->triggers, elf_addr);
    session->tracer->fired |= triggers & -triggers; /* the first one names the snapshot */
    if (space->view.is_user && elf_addr == traced->module->elf->entry &&
        watches_entry(session, image)) {
        st_guest_restart_process(guest, space, image);
    }
    const struct st_probe *probe = traced->plan ? st_plan_probe_at(traced->plan, elf_addr) : NULL;
    if (!probe) {
        return;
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
    find_kernel_task(session, space, hart);
}

/* The target has run since the last call, so nothing that was read from it is kept. */
static struct st_guest_image locate(struct st_session *session, const struct st_hart *hart,
                                    struct st_guest_space **space)
{
    st_guest_memory_invalidate(&session->guest.memory);
    return st_guest_locate_hart(&session->guest, hart, space);
}

enum st_hit st_session_hit(struct st_session *session, const struct st_hart *hart,
                           struct st_error *err)
{
    uint64_t pc = hart->thread.registers.pc;
    if (!st_map_get(&session->breakpoints, pc)) {
        return ST_HIT_FOREIGN;
    }
    struct st_guest_space *space;
    struct st_guest_image image = locate(session, hart, &space);
    if (image.program && session->is_tracing) {
        deliver_hit(session, image, space, hart);
    }

    if (is_watching(session) && st_load_watch_hit(&session->loads, &session->guest, hart) &&
        !rearm(session, err)) {
        return ST_HIT_FAILED;
    }
    if (!arm_new(session, &(struct st_map){0})) {
        fail_to(session, "change its breakpoints", err);
        return ST_HIT_FAILED;
    }
    return st_target_check(session->target, err) ? ST_HIT_HANDLED : ST_HIT_FAILED;
}

static struct st_session_image describe(struct st_guest_image image)
{
    return (struct st_session_image){image.program->given.path, image.bias};
}

void st_session_placements(const struct st_session *session, st_session_images *images)
{
    ST_EACH_GUEST_ELF (program, &session->guest) {
        ST_VEC_EACH (placement, &program->placements) {
            st_vec_add(images, describe((struct st_guest_image){program, placement->bias}));
        }
    }
}

bool st_session_image_at(struct st_session *session, const struct st_hart *hart,
                         struct st_session_image *image)
{
    struct st_guest_space *space;
    struct st_guest_image found = locate(session, hart, &space);
    *image = found.program ? describe(found) : (struct st_session_image){0};
    return found.program;
}

/* What a snapshot has found, if the hart has not run since; or NULL. */
static const struct st_served_thread *served_by(const struct st_session *session,
                                                const struct st_hart *hart)
{
    const struct st_registers *now = &hart->thread.registers;
    ST_VEC_EACH (served, &session->guest.served) {
        const struct st_registers *then = &served->hart.registers;
        if (served->hart.tid == hart->thread.tid && then->pc == now->pc &&
            memcmp(then->values, now->values, sizeof now->values) == 0) {
            return served;
        }
    }
    return NULL;
}

static void add_images(const struct st_guest_space *space, const struct st_guest_elf *skipped,
                       st_session_images *images)
{
    for (size_t i = 0; space && i < space->images.count; i++) {
        if (space->images.items[i].program != skipped) {
            st_vec_add(images, describe(space->images.items[i]));
        }
    }
}

void st_session_images_of(struct st_session *session, const struct st_hart *hart,
                          st_session_images *images)
{
    struct st_guest_space *space;
    struct st_guest_image first = locate(session, hart, &space);
    struct st_view view = st_view_in_bulk(st_view_of_hart(&session->guest.memory, hart));
    if (first.program) {
        st_vec_add(images, describe(first));
    }
    if (!view.is_user) {
        add_images(space, first.program, images);
    }

    const struct st_served_thread *served = served_by(session, hart);
    view.is_user |= view.tables.levels && !view.asks_hart;
    if (served) {
        add_images(served->space, first.program, images);
    } else if (view.is_user) {
        add_images(st_guest_scan_user(&session->guest, &view), first.program, images);
    }
}

static const char *name_hart(struct st_session *session, const struct st_hart *hart)
{
    ST_AUTO_FREE st_u64s ids = {0};
    size_t index = 0;
    st_target_list_threads(session->target, &ids);
    while (index < ids.count && ids.items[index] != hart->thread.tid) {
        index++;
    }
    snprintf(session->hart_name, sizeof session->hart_name, "hart %zu", index);
    return session->hart_name;
}

size_t st_session_stacks(struct st_session *session, const struct st_hart *hart,
                         struct st_session_stack stacks[2])
{
    struct st_guest_space *space;
    st_guest_locate_hart(&session->guest, hart, &space);
    space = space ? space : &session->unknown_space;
    space->view = st_view_in_bulk(st_view_of_hart(&session->guest.memory, hart));
    stacks[0] = (struct st_session_stack){
        .place = space->view.is_user ? space->name : name_hart(session, hart),
        .is_user = space->view.is_user,
        .registers = hart->thread.registers,
        .view = st_guest_unwind_view(space),
    };

    const struct st_served_thread *served = served_by(session, hart);
    if (!served) {
        return 1;
    }
    stacks[1] = (struct st_session_stack){
        .place = served->space->name,
        .is_user = true,
        .registers = served->registers,
        .view = st_guest_unwind_view(served->space),
    };
    return 2;
}

void st_session_snapshot(struct st_session *session, bool wants_locals, struct st_async_tree *tree)
{
    st_guest_memory_invalidate(&session->guest.memory);
    tree->target = st_async_tree_format(tree, "%s", session->target->name);
    st_guest_snapshot(&session->guest, wants_locals, tree);

    /* It may have found a program that was loaded before we came. A failure shows later. */
    if (st_guest_is_readable(&session->guest)) {
        arm_new(session, &(struct st_map){0});
    }
}

bool st_session_check_programs(struct st_session *session, bool is_final, struct st_error *err)
{
    return st_guest_check_programs(&session->guest, is_final, err);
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
