#include "tools/async/guest/spaces.h"

#include "base/must.h"
#include "base/scan.h"

void st_guest_init(struct st_guest *guest, struct st_tracer *tracer, struct st_target *target)
{
    *guest = (struct st_guest){.memory = {target}, .tracer = tracer};
    st_arena_init(&guest->arena);
}

void st_guest_free(struct st_guest *guest)
{
    for (size_t i = 0; i < guest->program_count; i++) {
        st_guest_elf_free(&guest->programs[i]);
    }
    st_vec_free(&guest->users);
    st_vec_free(&guest->polls);
    st_map_free(&guest->by_root);
    st_dict_free(&guest->enters_user_mode);
    st_guest_memory_free(&guest->memory);
    st_arena_free(&guest->arena);
}

static struct st_guest_space *known_space(struct st_guest *guest, const struct st_view *view)
{
    return view->is_user ? st_map_get_pointer(&guest->by_root, view->tables.root) : &guest->kernel;
}

/* The program has left: the process has ended, or it runs another. */
static void remove_program(struct st_guest *guest, struct st_guest_space *space, size_t index)
{
    space->holds[index] = false;
    if (space != &guest->kernel) {
        st_instances_end_space(guest->tracer->instances, space->number);
        space->number = ++guest->last_number;
        space->name = NULL;
        space->task = space->polled = (struct st_future_id){0};
        space->has_several_polled = false;
        space->hit_count = 0;
    }
}

static void add_program(struct st_guest *guest, const struct st_view *view, size_t index)
{
    struct st_guest_space *space = known_space(guest, view);
    if (!space) {
        space = st_must(st_arena_new(&guest->arena, struct st_guest_space, 1));
        space->number = ++guest->last_number;
        st_vec_add(&guest->users, space);
        st_must(st_map_put(&guest->by_root, view->tables.root, (uintptr_t)space));
    }
    for (size_t i = 0; i < guest->program_count; i++) {
        if (space->holds[i] &&
            st_guest_elfs_overlap(&guest->programs[i], &guest->programs[index])) {
            remove_program(guest, space, i);
        }
    }
    space->holds[index] = true;
    space->view = *view;
    guest->programs[index].was_found = true;
    if (view->is_user && !space->name) {
        const char *name = st_base_name(st_slice_of(guest->programs[index].given.path)).text;
        space->name = st_arena_format(&guest->arena, "user: %s", name);
        st_instances_name_space(guest->tracer->instances, space->number, space->name);
    }
}

void st_guest_restart_process(struct st_guest *guest, struct st_guest_space *space, size_t program)
{
    struct st_view view = space->view;
    remove_program(guest, space, program);
    add_program(guest, &view, program);
}

static bool is_pinned_to(const struct st_guest_elf *program, const struct st_view *view)
{
    struct st_page_tables tables = st_guest_tables(view->memory, program->given.satp);
    return program->given.has_satp &&
           (view->is_user ? tables.levels && tables.root == view->tables.root : !tables.levels);
}

/* Notes a difference, unless another program explains it. */
static void note_difference(struct st_guest *guest, const struct st_view *view,
                            struct st_guest_elf *program, uint64_t runtime_addr)
{
    const struct st_guest_space *space = known_space(guest, view);
    for (size_t i = 0; space && i < guest->program_count; i++) {
        if (space->holds[i] && st_guest_elfs_overlap(&guest->programs[i], program)) {
            return;
        }
    }
    program->has_difference = true;
    program->difference = runtime_addr;
}

/* Adds each program that the view has, of those with code at *pc if that is given. */
static void add_matching(struct st_guest *guest, const struct st_view *view, const uint64_t *pc)
{
    uint64_t differences[ST_SESSION_MAX_PROGRAMS];
    bool differs[ST_SESSION_MAX_PROGRAMS] = {0};
    struct st_view bulk = st_view_in_bulk(*view);
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it thinks that &guest->kernel is NULL
    for (size_t i = 0; i < guest->program_count; i++) {
        const struct st_guest_elf *program = &guest->programs[i];
        const struct st_guest_space *space = known_space(guest, view);
        if ((space && space->holds[i]) || (pc && !st_guest_elf_has_code(program, *pc))) {
            continue;
        }
        enum st_code_match match = is_pinned_to(program, view) ? ST_CODE_SAME : ST_CODE_ABSENT;
        if (!program->given.has_satp) {
            match = st_guest_elf_compare(program, &bulk, &differences[i]);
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

static bool has_bytes(const struct st_guest_elf *program, uint64_t runtime_addr,
                      struct st_slice seen)
{
    struct st_slice own = st_guest_elf_bytes(program, runtime_addr, seen.length);
    return own.length && memcmp(own.text, seen.text, own.length) == 0;
}

/* Programs share code, so the bytes at the pc may not settle whether they are still this one's. */
static bool is_still_there(struct st_guest *guest, const struct st_guest_elf *program,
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
            return st_guest_elf_compare_signatures(program, view) != ST_CODE_DIFFERENT;
        }
    }
    return true;
}

struct st_guest_elf *st_guest_program_at(const struct st_guest *guest,
                                         const struct st_guest_space *space, uint64_t runtime_addr)
{
    for (size_t i = 0; space && i < guest->program_count; i++) {
        if (space->holds[i] && st_guest_elf_has_code(&guest->programs[i], runtime_addr)) {
            return &guest->programs[i];
        }
    }
    return NULL;
}

struct st_guest_elf *st_guest_locate_hart(struct st_guest *guest, const struct st_hart *hart,
                                          struct st_guest_space **space)
{
    struct st_view view = st_view_of_hart(&guest->memory, hart);
    uint64_t pc = hart->thread.registers.pc;
    char code[ST_SIGNATURE_SIZE];
    struct st_slice seen = {code, st_min(sizeof code, ST_GUEST_PAGE - pc % ST_GUEST_PAGE)};
    if (st_view_read(&view, pc, code, seen.length) != ST_MEMORY_READ) {
        return NULL; /* it will fault, and come back */
    }

    *space = known_space(guest, &view);
    struct st_guest_elf *program = st_guest_program_at(guest, *space, pc);
    if (program && !is_still_there(guest, program, &view, pc, seen)) {
        remove_program(guest, *space, (size_t)(program - guest->programs));
        program = NULL;
    }
    if (!program) {
        add_matching(guest, &view, &pc);
        *space = known_space(guest, &view);
        program = st_guest_program_at(guest, *space, pc);
    }
    if (program) {
        (*space)->view = view;
    }
    return program;
}

static bool holds_any(const struct st_guest *guest, const struct st_guest_space *space)
{
    return space && memchr(space->holds, true, guest->program_count);
}

struct st_guest_space *st_guest_user_space(const struct st_guest *guest,
                                           struct st_page_tables tables)
{
    struct st_guest_space *space = st_map_get_pointer(&guest->by_root, tables.root);
    return holds_any(guest, space) ? space : NULL;
}

bool st_guest_may_have_program(const struct st_guest *guest, const struct st_view *view)
{
    for (size_t i = 0; i < guest->program_count; i++) {
        if (!guest->kernel.holds[i] && st_guest_elf_is_mapped(&guest->programs[i], view)) {
            return true;
        }
    }
    return false;
}

static bool is_present(const struct st_guest_elf *program, const struct st_view *view)
{
    char byte;
    if (program->given.has_satp) {
        return st_view_read(view, program->signatures.items[0], &byte, 1) == ST_MEMORY_READ;
    }
    uint64_t difference;
    enum st_code_match match = st_guest_elf_compare_signatures(program, view);
    return (match == ST_CODE_ABSENT ? st_guest_elf_compare(program, view, &difference) : match) ==
           ST_CODE_SAME;
}

bool st_guest_is_readable(const struct st_guest *guest)
{
    struct st_error ignored;
    return st_target_check(guest->memory.target, &ignored);
}

struct st_guest_space *st_guest_scan_user(struct st_guest *guest, const struct st_view *view)
{
    struct st_view bulk = st_view_in_bulk(*view);
    struct st_guest_space *space = known_space(guest, view);
    for (size_t i = 0; space && i < guest->program_count; i++) {
        if (space->holds[i] && !is_present(&guest->programs[i], &bulk) &&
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

/* If we cannot tell RAM from devices, we look only for the program that the hart is in. */
static bool try_kernel_view(struct st_guest *guest, struct st_view view, uint64_t pc)
{
    view = st_view_in_bulk(view);
    if (view.asks_hart && view.is_user) {
        return false;
    }
    view.is_user = false;
    add_matching(guest, &view, view.asks_hart ? &pc : NULL);
    for (size_t i = 0; i < guest->program_count; i++) {
        if (guest->kernel.holds[i] && is_present(&guest->programs[i], &view)) {
            guest->kernel.view = view;
            return true;
        }
    }
    return false;
}

bool st_guest_scan_kernel(struct st_guest *guest, const st_harts *harts)
{
    struct st_guest_memory *memory = &guest->memory;
    bool can_walk = memory->target->has_physical_memory;
    struct st_view earlier = guest->kernel.view;
    ST_VEC_EACH (hart, harts) {
        if (hart->privilege == ST_PRIVILEGE_SUPERVISOR &&
            try_kernel_view(guest, st_view_of_hart(memory, hart), hart->thread.registers.pc)) {
            return true;
        }
    }
    if (can_walk && earlier.memory && try_kernel_view(guest, earlier, 0)) {
        return true;
    }

    /* Most kernels are mapped in each user's tables, and firmware leaves the kernel's in satp. */
    ST_VEC_EACH (hart, harts) {
        struct st_view view = st_view_of_hart(memory, hart);
        view.tables = st_guest_tables(memory, hart->satp);
        if (try_kernel_view(guest, view, hart->thread.registers.pc)) {
            return true;
        }
    }
    return can_walk && try_kernel_view(guest, (struct st_view){memory}, 0);
}
