#include "tools/async/guest/spaces.h"

#include "base/scan.h"

void st_spaces_free(struct st_async_spaces *spaces)
{
    ST_VEC_EACH (space, &spaces->users) {
        free(*space);
    }
    st_vec_free(&spaces->users);
    st_map_free(&spaces->by_root);
    st_dict_free(&spaces->entering);
    st_machine_free(&spaces->machine);
}

static struct st_async_space *known_space(struct st_async_spaces *spaces,
                                          const struct st_view *view)
{
    return view->is_user ? st_map_get_pointer(&spaces->by_root, view->tables.root)
                         : &spaces->kernel;
}

static struct st_async_space *space_for(struct st_async_spaces *spaces, const struct st_view *view)
{
    struct st_async_space *space = known_space(spaces, view);
    if (space) {
        return space;
    }
    space = calloc(1, sizeof *space);
    if (!space || !st_vec_push(&spaces->users, space)) {
        free(space);
        spaces->out_of_memory = true;
        return NULL;
    }
    spaces->out_of_memory |= !st_map_put(&spaces->by_root, view->tables.root, (uintptr_t)space);
    space->number = ++spaces->last_number;
    return space;
}

/* The program has left: the process has ended, or it runs another. */
static void evict(struct st_async_spaces *spaces, struct st_async_space *space, size_t index)
{
    space->holds[index] = false;
    if (space != &spaces->kernel) {
        spaces->out_of_memory |= !st_instances_end_space(spaces->instances, space->number);
        space->number = ++spaces->last_number;
        space->name = NULL;
        space->owner = space->driver = (struct st_driver){0};
        space->has_several_drivers = false;
        space->hit_count = 0;
    }
}

static void give_name(struct st_async_spaces *spaces, struct st_async_space *space,
                      const struct st_program *program)
{
    struct st_slice parts[] = {st_slice_of("user: "),
                               st_base_name(st_slice_of(program->given.path))};
    space->name = st_untyped_join(spaces->arena, parts, ST_COUNT(parts));
    spaces->out_of_memory |=
        !space->name || !st_instances_name_space(spaces->instances, space->number, space->name);
}

static void admit(struct st_async_spaces *spaces, const struct st_view *view, size_t index)
{
    struct st_async_space *space = space_for(spaces, view);
    for (size_t i = 0; space && i < spaces->program_count; i++) {
        if (space->holds[i] &&
            st_programs_overlap(&spaces->programs[i], &spaces->programs[index])) {
            evict(spaces, space, i);
        }
    }
    if (!space) {
        return;
    }
    space->holds[index] = true;
    space->view = *view;
    spaces->programs[index].was_found = true;
    if (view->is_user && !space->name) {
        give_name(spaces, space, &spaces->programs[index]);
    }
}

void st_spaces_restart(struct st_async_spaces *spaces, struct st_async_space *space, size_t program)
{
    struct st_view view = space->view;
    evict(spaces, space, program);
    admit(spaces, &view, program);
}

static bool is_pinned_to(const struct st_program *program, const struct st_view *view)
{
    struct st_rv_tables tables;
    st_rv_tables_of(program->given.satp, view->machine->xlen, &tables);
    return program->given.has_satp &&
           (view->is_user ? tables.levels && tables.root == view->tables.root : !tables.levels);
}

/* Notes a difference, unless another program explains it. */
static void note_difference(struct st_async_spaces *spaces, const struct st_view *view,
                            struct st_program *program, uint64_t runtime_addr)
{
    const struct st_async_space *space = known_space(spaces, view);
    for (size_t i = 0; space && i < spaces->program_count; i++) {
        if (space->holds[i] && st_programs_overlap(&spaces->programs[i], program)) {
            return;
        }
    }
    program->has_difference = true;
    program->difference = runtime_addr;
}

/* Admits each program that the view has, of those with code at *pc if that is given. */
static void admit_all(struct st_async_spaces *spaces, const struct st_view *view,
                      const uint64_t *pc)
{
    uint64_t differences[ST_SESSION_MAX_PROGRAMS];
    bool differs[ST_SESSION_MAX_PROGRAMS] = {0};
    struct st_view bulk = st_view_in_bulk(*view);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it thinks that &spaces->kernel is NULL
    for (size_t i = 0; i < spaces->program_count; i++) {
        const struct st_program *program = &spaces->programs[i];
        const struct st_async_space *space = known_space(spaces, view);
        if ((space && space->holds[i]) || (pc && !st_program_has_code(program, *pc))) {
            continue;
        }
        enum st_likeness likeness = is_pinned_to(program, view) ? ST_CODE_SAME : ST_CODE_ABSENT;
        if (!program->given.has_satp) {
            likeness = st_program_compare(program, &bulk, &differences[i]);
        }
        differs[i] = likeness == ST_CODE_DIFFERENT;
        if (likeness == ST_CODE_SAME) {
            admit(spaces, view, i);
        }
    }
    for (size_t i = 0; i < spaces->program_count; i++) {
        if (differs[i]) {
            note_difference(spaces, view, &spaces->programs[i], differences[i]);
        }
    }
}

static bool has_bytes(const struct st_program *program, uint64_t runtime_addr, struct st_slice seen)
{
    struct st_slice own = st_program_bytes(program, runtime_addr, seen.length);
    return own.length && memcmp(own.text, seen.text, own.length) == 0;
}

/* Whether the code at the pc is still this program's. Programs share code, so that may not settle
 * it. */
static bool is_still_there(struct st_async_spaces *spaces, const struct st_program *program,
                           const struct st_view *view, uint64_t pc, struct st_slice seen)
{
    if (program->given.has_satp) {
        return true;
    }
    if (!has_bytes(program, pc, seen)) {
        return false;
    }
    for (size_t i = 0; i < spaces->program_count; i++) {
        if (&spaces->programs[i] != program && has_bytes(&spaces->programs[i], pc, seen)) {
            return st_program_glance(program, view) != ST_CODE_DIFFERENT;
        }
    }
    return true;
}

size_t st_spaces_holder(const struct st_async_spaces *spaces, const struct st_async_space *space,
                        uint64_t runtime_addr)
{
    for (size_t i = 0; space && i < spaces->program_count; i++) {
        if (space->holds[i] && st_program_has_code(&spaces->programs[i], runtime_addr)) {
            return i;
        }
    }
    return ST_NO_PROGRAM;
}

struct st_program *st_spaces_place(struct st_async_spaces *spaces, const struct st_hart *hart,
                                   struct st_async_space **space)
{
    struct st_view view = st_view_of_hart(&spaces->machine, hart);
    uint64_t pc = hart->thread.registers.pc;
    char window[ST_WINDOW];
    struct st_slice seen = {window, st_min(sizeof window, ST_RV_PAGE - pc % ST_RV_PAGE)};
    if (st_view_read(&view, pc, window, seen.length) != ST_MEMORY_READ) {
        return NULL; /* it will fault, and come back */
    }

    *space = known_space(spaces, &view);
    size_t index = st_spaces_holder(spaces, *space, pc);
    if (index != ST_NO_PROGRAM &&
        !is_still_there(spaces, &spaces->programs[index], &view, pc, seen)) {
        evict(spaces, *space, index);
        index = ST_NO_PROGRAM;
    }
    if (index == ST_NO_PROGRAM) {
        admit_all(spaces, &view, &pc);
        *space = known_space(spaces, &view);
        index = st_spaces_holder(spaces, *space, pc);
    }
    if (index == ST_NO_PROGRAM) {
        return NULL;
    }
    (*space)->view = view;
    return &spaces->programs[index];
}

static bool holds_any(const struct st_async_spaces *spaces, const struct st_async_space *space)
{
    return space && memchr(space->holds, true, spaces->program_count);
}

struct st_async_space *st_spaces_user(const struct st_async_spaces *spaces,
                                      struct st_rv_tables tables)
{
    struct st_async_space *space = st_map_get_pointer(&spaces->by_root, tables.root);
    return holds_any(spaces, space) ? space : NULL;
}

bool st_spaces_may_hold(const struct st_async_spaces *spaces, const struct st_view *view)
{
    for (size_t i = 0; i < spaces->program_count; i++) {
        if (!spaces->kernel.holds[i] && st_program_is_mapped(&spaces->programs[i], view)) {
            return true;
        }
    }
    return false;
}

static bool is_in_sight(const struct st_program *program, const struct st_view *view)
{
    char byte;
    if (program->given.has_satp) {
        return st_view_read(view, program->marks.items[0], &byte, 1) == ST_MEMORY_READ;
    }
    uint64_t difference;
    enum st_likeness likeness = st_program_glance(program, view);
    return (likeness == ST_CODE_ABSENT ? st_program_compare(program, view, &difference)
                                       : likeness) == ST_CODE_SAME;
}

bool st_spaces_are_readable(const struct st_async_spaces *spaces)
{
    struct st_target *target = spaces->machine.target;
    struct st_error ignored;
    return st_target_check(target, &ignored);
}

struct st_async_space *st_spaces_scan(struct st_async_spaces *spaces, const struct st_view *view)
{
    struct st_view bulk = st_view_in_bulk(*view);
    struct st_async_space *space = known_space(spaces, view);
    for (size_t i = 0; space && i < spaces->program_count; i++) {
        if (space->holds[i] && !is_in_sight(&spaces->programs[i], &bulk) &&
            st_spaces_are_readable(spaces)) {
            evict(spaces, space, i);
        }
    }
    admit_all(spaces, view, NULL);
    space = known_space(spaces, view);
    if (!holds_any(spaces, space)) {
        return NULL;
    }
    space->view = bulk;
    return space;
}

/* If we cannot tell RAM from devices, we seek only the program that the hart is in. */
static bool try_kernel_view(struct st_async_spaces *spaces, struct st_view view, uint64_t pc)
{
    view = st_view_in_bulk(view);
    if (view.asks_hart && view.is_user) {
        return false;
    }
    view.is_user = false;
    admit_all(spaces, &view, view.asks_hart ? &pc : NULL);
    for (size_t i = 0; i < spaces->program_count; i++) {
        if (spaces->kernel.holds[i] && is_in_sight(&spaces->programs[i], &view)) {
            spaces->kernel.view = view;
            return true;
        }
    }
    return false;
}

struct st_async_space *st_spaces_scan_kernel(struct st_async_spaces *spaces,
                                             const struct st_hart *harts, size_t count)
{
    struct st_machine *machine = &spaces->machine;
    struct st_view earlier = spaces->kernel.view;
    bool can_walk = machine->target->has_physical_memory;
    bool is_found = false;
    for (size_t i = 0; i < count && !is_found; i++) {
        is_found = harts[i].privilege == ST_PRIVILEGE_SUPERVISOR &&
                   try_kernel_view(spaces, st_view_of_hart(machine, &harts[i]),
                                   harts[i].thread.registers.pc);
    }
    is_found = is_found || (can_walk && earlier.machine && try_kernel_view(spaces, earlier, 0));

    /* Most kernels are mapped in each user's tables, and firmware leaves the kernel's in satp. */
    for (size_t i = 0; i < count && !is_found; i++) {
        struct st_view view = st_view_of_hart(machine, &harts[i]);
        st_rv_tables_of(harts[i].satp, machine->xlen, &view.tables);
        is_found = try_kernel_view(spaces, view, harts[i].thread.registers.pc);
    }
    is_found = is_found || (can_walk && try_kernel_view(spaces, (struct st_view){machine}, 0));
    return is_found ? &spaces->kernel : NULL;
}
