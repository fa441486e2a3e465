#include "tools/async/guest/spaces.h"

#include "base/scan.h"

void st_guest_free(struct st_guest *guest)
{
    ST_VEC_EACH (space, &guest->users) {
        free(*space);
    }
    st_vec_free(&guest->users);
    st_map_free(&guest->by_root);
    st_dict_free(&guest->entering);
    st_guest_memory_free(&guest->machine);
}

static struct st_guest_space *known_space(struct st_guest *guest, const struct st_view *view)
{
    return view->is_user ? st_map_get_pointer(&guest->by_root, view->tables.root) : &guest->kernel;
}

static struct st_guest_space *space_for(struct st_guest *guest, const struct st_view *view)
{
    struct st_guest_space *space = known_space(guest, view);
    if (space) {
        return space;
    }
    space = calloc(1, sizeof *space);
    if (!space || !st_vec_push(&guest->users, space)) {
        free(space);
        guest->out_of_memory = true;
        return NULL;
    }
    guest->out_of_memory |= !st_map_put(&guest->by_root, view->tables.root, (uintptr_t)space);
    space->number = ++guest->last_number;
    return space;
}

/* The program has left: the process has ended, or it runs another. */
static void remove_program(struct st_guest *guest, struct st_guest_space *space, size_t index)
{
    space->holds[index] = false;
    if (space != &guest->kernel) {
        guest->out_of_memory |= !st_instances_end_space(guest->instances, space->number);
        space->number = ++guest->last_number;
        space->name = NULL;
        space->task = space->polled = (struct st_future_id){0};
        space->has_several_polled = false;
        space->hit_count = 0;
    }
}

static void give_name(struct st_guest *guest, struct st_guest_space *space,
                      const struct st_guest_program *program)
{
    struct st_slice parts[] = {st_slice_of("user: "),
                               st_base_name(st_slice_of(program->given.path))};
    space->name = st_untyped_join(guest->arena, parts, ST_COUNT(parts));
    guest->out_of_memory |=
        !space->name || !st_instances_name_space(guest->instances, space->number, space->name);
}

static void add_program(struct st_guest *guest, const struct st_view *view, size_t index)
{
    struct st_guest_space *space = space_for(guest, view);
    for (size_t i = 0; space && i < guest->program_count; i++) {
        if (space->holds[i] &&
            st_guest_programs_overlap(&guest->programs[i], &guest->programs[index])) {
            remove_program(guest, space, i);
        }
    }
    if (!space) {
        return;
    }
    space->holds[index] = true;
    space->view = *view;
    guest->programs[index].was_found = true;
    if (view->is_user && !space->name) {
        give_name(guest, space, &guest->programs[index]);
    }
}

void st_guest_restart_process(struct st_guest *guest, struct st_guest_space *space, size_t program)
{
    struct st_view view = space->view;
    remove_program(guest, space, program);
    add_program(guest, &view, program);
}

static bool is_pinned_to(const struct st_guest_program *program, const struct st_view *view)
{
    struct st_rv_tables tables;
    st_rv_tables_of(program->given.satp, view->machine->xlen, &tables);
    return program->given.has_satp &&
           (view->is_user ? tables.levels && tables.root == view->tables.root : !tables.levels);
}

/* Notes a difference, unless another program explains it. */
static void note_difference(struct st_guest *guest, const struct st_view *view,
                            struct st_guest_program *program, uint64_t runtime_addr)
{
    const struct st_guest_space *space = known_space(guest, view);
    for (size_t i = 0; space && i < guest->program_count; i++) {
        if (space->holds[i] && st_guest_programs_overlap(&guest->programs[i], program)) {
            return;
        }
    }
    program->has_difference = true;
    program->difference = runtime_addr;
}

/* Admits each program that the view has, of those with code at *pc if that is given. */
static void add_matching(struct st_guest *guest, const struct st_view *view, const uint64_t *pc)
{
    uint64_t differences[ST_SESSION_MAX_PROGRAMS];
    bool differs[ST_SESSION_MAX_PROGRAMS] = {0};
    struct st_view bulk = st_view_in_bulk(*view);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it thinks that &guest->kernel is NULL
    for (size_t i = 0; i < guest->program_count; i++) {
        const struct st_guest_program *program = &guest->programs[i];
        const struct st_guest_space *space = known_space(guest, view);
        if ((space && space->holds[i]) || (pc && !st_guest_program_has_code(program, *pc))) {
            continue;
        }
        enum st_code_match match = is_pinned_to(program, view) ? ST_CODE_SAME : ST_CODE_ABSENT;
        if (!program->given.has_satp) {
            match = st_guest_program_compare(program, &bulk, &differences[i]);
        }
        differs[i] = match == ST_CODE_DIFFERENT;
        if (match == ST_CODE_SAME) {
            add_program(guest, view, i);
        }
    }
    for (size_t i = 0; i < guest->program_count; i++) {
        if (differs[i]) {
            note_difference(guest, view, &guest->programs[i], differences[i]);
        }
    }
}

static bool has_bytes(const struct st_guest_program *program, uint64_t runtime_addr,
                      struct st_slice seen)
{
    struct st_slice own = st_guest_program_bytes(program, runtime_addr, seen.length);
    return own.length && memcmp(own.text, seen.text, own.length) == 0;
}

/* Whether the code at the pc is still this program's. Programs share code, so that may not settle
 * it. */
static bool is_still_there(struct st_guest *guest, const struct st_guest_program *program,
                           const struct st_view *view, uint64_t pc, struct st_slice seen)
{
    if (program->given.has_satp) {
        return true;
    }
    if (!has_bytes(program, pc, seen)) {
        return false;
    }
    for (size_t i = 0; i < guest->program_count; i++) {
        if (&guest->programs[i] != program && has_bytes(&guest->programs[i], pc, seen)) {
            return st_guest_program_compare_signatures(program, view) != ST_CODE_DIFFERENT;
        }
    }
    return true;
}

size_t st_guest_program_at(const struct st_guest *guest, const struct st_guest_space *space,
                           uint64_t runtime_addr)
{
    for (size_t i = 0; space && i < guest->program_count; i++) {
        if (space->holds[i] && st_guest_program_has_code(&guest->programs[i], runtime_addr)) {
            return i;
        }
    }
    return ST_NO_PROGRAM;
}

struct st_guest_program *st_guest_locate_hart(struct st_guest *guest, const struct st_hart *hart,
                                              struct st_guest_space **space)
{
    struct st_view view = st_view_of_hart(&guest->machine, hart);
    uint64_t pc = hart->thread.registers.pc;
    char window[ST_SIGNATURE_SIZE];
    struct st_slice seen = {window, st_min(sizeof window, ST_RV_PAGE - pc % ST_RV_PAGE)};
    if (st_view_read(&view, pc, window, seen.length) != ST_MEMORY_READ) {
        return NULL; /* it will fault, and come back */
    }

    *space = known_space(guest, &view);
    size_t index = st_guest_program_at(guest, *space, pc);
    if (index != ST_NO_PROGRAM &&
        !is_still_there(guest, &guest->programs[index], &view, pc, seen)) {
        remove_program(guest, *space, index);
        index = ST_NO_PROGRAM;
    }
    if (index == ST_NO_PROGRAM) {
        add_matching(guest, &view, &pc);
        *space = known_space(guest, &view);
        index = st_guest_program_at(guest, *space, pc);
    }
    if (index == ST_NO_PROGRAM) {
        return NULL;
    }
    (*space)->view = view;
    return &guest->programs[index];
}

static bool holds_any(const struct st_guest *guest, const struct st_guest_space *space)
{
    return space && memchr(space->holds, true, guest->program_count);
}

struct st_guest_space *st_guest_user_space(const struct st_guest *guest, struct st_rv_tables tables)
{
    struct st_guest_space *space = st_map_get_pointer(&guest->by_root, tables.root);
    return holds_any(guest, space) ? space : NULL;
}

bool st_guest_may_have_program(const struct st_guest *guest, const struct st_view *view)
{
    for (size_t i = 0; i < guest->program_count; i++) {
        if (!guest->kernel.holds[i] && st_guest_program_is_mapped(&guest->programs[i], view)) {
            return true;
        }
    }
    return false;
}

static bool is_in_sight(const struct st_guest_program *program, const struct st_view *view)
{
    char byte;
    if (program->given.has_satp) {
        return st_view_read(view, program->signatures.items[0], &byte, 1) == ST_MEMORY_READ;
    }
    uint64_t difference;
    enum st_code_match match = st_guest_program_compare_signatures(program, view);
    return (match == ST_CODE_ABSENT ? st_guest_program_compare(program, view, &difference)
                                    : match) == ST_CODE_SAME;
}

bool st_guest_is_readable(const struct st_guest *guest)
{
    struct st_target *target = guest->machine.target;
    struct st_error ignored;
    return st_target_check(target, &ignored);
}

struct st_guest_space *st_guest_scan_user(struct st_guest *guest, const struct st_view *view)
{
    struct st_view bulk = st_view_in_bulk(*view);
    struct st_guest_space *space = known_space(guest, view);
    for (size_t i = 0; space && i < guest->program_count; i++) {
        if (space->holds[i] && !is_in_sight(&guest->programs[i], &bulk) &&
            st_guest_is_readable(guest)) {
            remove_program(guest, space, i);
        }
    }
    add_matching(guest, view, NULL);
    space = known_space(guest, view);
    if (!holds_any(guest, space)) {
        return NULL;
    }
    space->view = bulk;
    return space;
}

/* If we cannot tell RAM from devices, we seek only the program that the hart is in. */
static bool try_kernel_view(struct st_guest *guest, struct st_view view, uint64_t pc)
{
    view = st_view_in_bulk(view);
    if (view.asks_hart && view.is_user) {
        return false;
    }
    view.is_user = false;
    add_matching(guest, &view, view.asks_hart ? &pc : NULL);
    for (size_t i = 0; i < guest->program_count; i++) {
        if (guest->kernel.holds[i] && is_in_sight(&guest->programs[i], &view)) {
            guest->kernel.view = view;
            return true;
        }
    }
    return false;
}

struct st_guest_space *st_guest_scan_kernel(struct st_guest *guest, const struct st_hart *harts,
                                            size_t count)
{
    struct st_guest_memory *machine = &guest->machine;
    struct st_view earlier = guest->kernel.view;
    bool can_walk = machine->target->has_physical_memory;
    bool is_found = false;
    for (size_t i = 0; i < count && !is_found; i++) {
        is_found = harts[i].privilege == ST_PRIVILEGE_SUPERVISOR &&
                   try_kernel_view(guest, st_view_of_hart(machine, &harts[i]),
                                   harts[i].thread.registers.pc);
    }
    is_found = is_found || (can_walk && earlier.machine && try_kernel_view(guest, earlier, 0));

    /* Most kernels are mapped in each user's tables, and firmware leaves the kernel's in satp. */
    for (size_t i = 0; i < count && !is_found; i++) {
        struct st_view view = st_view_of_hart(machine, &harts[i]);
        st_rv_tables_of(harts[i].satp, machine->xlen, &view.tables);
        is_found = try_kernel_view(guest, view, harts[i].thread.registers.pc);
    }
    is_found = is_found || (can_walk && try_kernel_view(guest, (struct st_view){machine}, 0));
    return is_found ? &guest->kernel : NULL;
}
