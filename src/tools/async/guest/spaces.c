#include "tools/async/guest/spaces.h"

#include "base/must.h"
#include "base/scan.h"
#include "base/sort.h"
#include "tools/async/guest/code_match.h"

/* An image that a view may have. */
struct image_candidate {
    struct st_guest_image image;
    enum st_code_match match;
    uint64_t difference;
};

typedef ST_VEC(struct image_candidate) image_candidates;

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
    ST_VEC_EACH (space, &guest->users) {
        st_vec_free(&(*space)->images);
    }

    st_vec_free(&guest->kernel.images);
    st_vec_free(&guest->users);
    st_vec_free(&guest->polls);
    st_vec_free(&guest->served);
    st_map_free(&guest->by_root);
    st_map_free(&guest->leads);
    st_dict_free(&guest->enters_user_mode);
    st_guest_memory_free(&guest->memory);
    st_arena_free(&guest->arena);
}

static struct st_guest_space *known_space(struct st_guest *guest, const struct st_view *view)
{
    assert(guest);
    return view->is_user ? st_map_get_pointer(&guest->by_root, view->tables.root) : &guest->kernel;
}

static bool is_same_image(struct st_guest_image a, struct st_guest_image b)
{
    return a.program == b.program && a.bias == b.bias;
}

static bool has_image(const struct st_guest_space *space, struct st_guest_image image)
{
    for (size_t i = 0; space && i < space->images.count; i++) {
        if (is_same_image(space->images.items[i], image)) {
            return true;
        }
    }
    return false;
}

static bool has_ordinal(const struct st_guest *guest, const struct st_guest_elf *program,
                        unsigned ordinal)
{
    ST_VEC_EACH (space, &guest->users) {
        if ((*space)->named_after == program && (*space)->ordinal == ordinal) {
            return true;
        }
    }
    return false;
}

/* A process is named after a library only until its program is found. */
static void name_space(struct st_guest *guest, struct st_guest_space *space)
{
    const struct st_guest_elf *best = space->named_after;
    ST_VEC_EACH (image, &space->images) {
        best = !best || (best->is_library && !image->program->is_library) ? image->program : best;
    }
    if (best == space->named_after) {
        return;
    }

    unsigned ordinal = 1;
    while (has_ordinal(guest, best, ordinal)) {
        ordinal++;
    }
    const char *name = st_base_name(st_slice_of(best->given.path)).text;
    space->named_after = best;
    space->ordinal = ordinal;
    space->name = ordinal == 1 ? st_arena_format(&guest->arena, "user: %s", name)
                               : st_arena_format(&guest->arena, "user: %s #%u", name, ordinal);
    st_instances_name_space(guest->tracer->instances, space->number, space->name);
}

/* Unless a library has left, the process has ended, or it runs another program. */
static void remove_image(struct st_guest *guest, struct st_guest_space *space,
                         struct st_guest_image image)
{
    size_t kept = 0;
    ST_VEC_EACH (each, &space->images) {
        if (!is_same_image(*each, image)) {
            space->images.items[kept++] = *each;
        }
    }
    space->images.count = kept;
    if (space == &guest->kernel ||
        (image.program->is_library && image.program != space->named_after)) {
        return;
    }

    st_instances_end_space(guest->tracer->instances, space->number);
    *space = (struct st_guest_space){
        .number = ++guest->last_number,
        .view = space->view,
        .images = space->images,
    };
    name_space(guest, space);
}

static void add_image(struct st_guest *guest, const struct st_view *view,
                      struct st_guest_image image)
{
    struct st_guest_space *space = known_space(guest, view);
    if (!space) {
        space = st_must(st_arena_new(&guest->arena, struct st_guest_space, 1));
        space->number = ++guest->last_number;
        st_vec_add(&guest->users, space);
        st_must(st_map_put(&guest->by_root, view->tables.root, (uintptr_t)space));
    }
    for (size_t i = space->images.count; i-- > 0;) {
        struct st_guest_image old = space->images.items[i];
        if (old.program == image.program || st_images_overlap(old, image)) {
            remove_image(guest, space, old);
        }
    }

    st_vec_add(&space->images, image);
    space->view = *view;
    image.program->was_found = true;
    st_guest_elf_place(image.program, image.bias);
    if (view->is_user) {
        name_space(guest, space);
    }
}

void st_guest_restart_process(struct st_guest *guest, struct st_guest_space *space,
                              struct st_guest_image image)
{
    struct st_view view = space->view;
    add_image(guest, &view, image);
}

static bool is_pinned_to(const struct st_guest_elf *program, const struct st_view *view)
{
    struct st_page_tables tables = st_guest_tables(view->memory, program->given.satp);
    return view->is_user ? tables.levels && tables.root == view->tables.root : !tables.levels;
}

/* Notes a difference, unless another program explains it. */
static void note_difference(struct st_guest *guest, const struct st_view *view,
                            const struct image_candidate *candidate)
{
    const struct st_guest_space *space = known_space(guest, view);
    for (size_t i = 0; space && i < space->images.count; i++) {
        if (st_images_overlap(space->images.items[i], candidate->image)) {
            return;
        }
    }

    struct st_guest_elf *program = candidate->image.program;
    if (program->was_found || program->mismatch == ST_MISMATCH_OTHER_BUILD) {
        return;
    }
    bool is_kernel =
        !view->is_user && (st_guest_elf_is_kernel(program) || guest->program_count == 1);
    program->mismatch = is_kernel || st_image_is_similar(candidate->image, view)
                            ? ST_MISMATCH_OTHER_BUILD
                            : ST_MISMATCH_OTHER_CODE;
    program->difference = candidate->difference;
}

static enum st_code_match match_candidate(struct image_candidate *candidate,
                                          const struct st_view *view)
{
    const struct st_guest_elf *program = candidate->image.program;
    if (!program->given.has_satp) {
        return st_image_compare(candidate->image, view, &candidate->difference);
    }
    bool is_there = is_pinned_to(program, view) &&
                    (!program->is_movable || st_image_is_similar(candidate->image, view));
    return is_there ? ST_CODE_SAME : ST_CODE_ABSENT;
}

static void add_matching(struct st_guest *guest, const struct st_view *view,
                         image_candidates *candidates)
{
    struct st_view bulk = st_view_in_bulk(*view);
    ST_VEC_EACH (candidate, candidates) {
        if (!has_image(known_space(guest, view), candidate->image)) {
            candidate->match = match_candidate(candidate, &bulk);
        }
        if (candidate->match == ST_CODE_SAME) {
            add_image(guest, view, candidate->image);
        }
    }
    ST_VEC_EACH (candidate, candidates) {
        if (candidate->match == ST_CODE_DIFFERENT) {
            note_difference(guest, &bulk, candidate);
        }
    }
}

void st_guest_search_pages(struct st_guest *guest, const struct st_view *view,
                           const st_executable_pages *pages)
{
    ST_AUTO_FREE image_candidates candidates = {0};
    ST_AUTO_FREE st_u64s biases = {0};
    struct st_view bulk = st_view_in_bulk(*view);
    for (size_t i = 0; i < guest->program_count; i++) {
        struct st_guest_elf *program = &guest->programs[i];
        biases.count = 0;
        for (size_t k = 0; program->is_movable && k < pages->count; k++) {
            st_guess_biases(program, &bulk, pages->items[k].runtime_addr, &biases);
        }
        st_sort_unique(&biases);
        ST_VEC_EACH (bias, &biases) {
            st_vec_add(&candidates, (struct image_candidate){{program, *bias}});
        }
    }
    add_matching(guest, view, &candidates);
}

/* Adds the programs that the view has at their own addresses: all, or those with code at *pc. */
static void add_fixed(struct st_guest *guest, const struct st_view *view, const uint64_t *pc)
{
    ST_AUTO_FREE image_candidates candidates = {0};
    for (size_t i = 0; i < guest->program_count; i++) {
        struct st_guest_elf *program = &guest->programs[i];
        struct st_guest_image image = {program, program->given.bias};
        bool may_be_there = program->placements.count > 0 &&
                            program->placements.items[0].bias == image.bias &&
                            (!program->is_movable || !view->is_user);
        if (may_be_there && (!pc || st_image_has_code(image, *pc))) {
            st_vec_add(&candidates, (struct image_candidate){image});
        }
    }
    add_matching(guest, view, &candidates);
}

static void search_at(struct st_guest *guest, const struct st_view *view, uint64_t pc)
{
    struct st_executable_page page = {.runtime_addr = pc - pc % ST_GUEST_PAGE};
    if (!st_guest_image_at(known_space(guest, view), pc).program) {
        st_guest_search_pages(guest, view, &(st_executable_pages){&page, 1, 1});
    }
}

static bool has_bytes(struct st_guest_image image, uint64_t runtime_addr, struct st_slice seen)
{
    struct st_slice own = st_image_bytes(image, runtime_addr, seen.length);
    return own.length && memcmp(own.text, seen.text, own.length) == 0;
}

/* Programs share code, so the bytes at the pc may not settle whether they are still this one's. */
static bool is_still_there(struct st_guest *guest, struct st_guest_image image,
                           const struct st_view *view, uint64_t pc, struct st_slice seen)
{
    if (image.program->given.has_satp) {
        return true;
    }
    if (!has_bytes(image, pc, seen)) {
        return false;
    }
    for (size_t i = 0; i < guest->program_count; i++) {
        struct st_guest_elf *other = &guest->programs[i];
        uint64_t bias = other->is_movable ? image.bias : other->given.bias;
        if (other != image.program && has_bytes((struct st_guest_image){other, bias}, pc, seen)) {
            return st_image_compare_signatures(image, view) != ST_CODE_DIFFERENT;
        }
    }
    return true;
}

struct st_guest_image st_guest_image_at(const struct st_guest_space *space, uint64_t runtime_addr)
{
    for (size_t i = 0; space && i < space->images.count; i++) {
        if (st_image_has_code(space->images.items[i], runtime_addr)) {
            return space->images.items[i];
        }
    }
    return (struct st_guest_image){0};
}

static bool find_code(void *context, uint64_t runtime_addr, struct st_code_range *range)
{
    const struct st_guest_space *space = context;
    struct st_guest_image image = st_guest_image_at(space, runtime_addr);
    if (image.program) {
        const struct st_constant_section *section = st_image_section_at(image, runtime_addr);
        *range = (struct st_code_range){section->elf_addr + image.bias, section->size,
                                        image.program->traced->module, image.bias};
        return true;
    }

    struct st_translation translation;
    *range = (struct st_code_range){runtime_addr - runtime_addr % ST_GUEST_PAGE, ST_GUEST_PAGE};
    return space->view.is_user && st_view_translate(&space->view, runtime_addr, &translation) &&
           translation.is_executable;
}

struct st_unwind_target st_guest_unwind_view(struct st_guest_space *space)
{
    return (struct st_unwind_target){
        .arch = space->view.memory->arch,
        .memory = st_view_memory(&space->view),
        .find_code = find_code,
        .context = space,
    };
}

struct st_guest_image st_guest_locate_hart(struct st_guest *guest, const struct st_hart *hart,
                                           struct st_guest_space **space)
{
    struct st_view view = st_view_of_hart(&guest->memory, hart);
    uint64_t pc = hart->thread.registers.pc;
    char code[ST_SIGNATURE_SIZE];
    struct st_slice seen = {code, st_min(sizeof code, ST_GUEST_PAGE - pc % ST_GUEST_PAGE)};
    *space = known_space(guest, &view);
    if (st_view_read(&view, pc, code, seen.length) != ST_MEMORY_READ) {
        return (struct st_guest_image){0}; /* it will fault, and come back */
    }

    struct st_guest_image image = st_guest_image_at(*space, pc);
    if (image.program && !is_still_there(guest, image, &view, pc, seen)) {
        remove_image(guest, *space, image);
        image.program = NULL;
    }
    if (!image.program) {
        add_fixed(guest, &view, &pc);
        search_at(guest, &view, pc);
        *space = known_space(guest, &view);
        image = st_guest_image_at(*space, pc);
    }
    if (image.program) {
        (*space)->view = view;
    }
    return image;
}

struct st_guest_space *st_guest_user_space(const struct st_guest *guest,
                                           struct st_page_tables tables)
{
    struct st_guest_space *space = st_map_get_pointer(&guest->by_root, tables.root);
    return space && space->images.count > 0 ? space : NULL;
}

static bool is_present(struct st_guest_image image, const struct st_view *view)
{
    char byte;
    if (image.program->given.has_satp) {
        uint64_t first = image.program->signatures.items[0] + image.bias;
        return st_view_read(view, first, &byte, 1) == ST_MEMORY_READ;
    }
    uint64_t difference;
    enum st_code_match match = st_image_compare_signatures(image, view);
    return (match == ST_CODE_ABSENT ? st_image_compare(image, view, &difference) : match) ==
           ST_CODE_SAME;
}

bool st_guest_is_readable(const struct st_guest *guest)
{
    struct st_error ignored;
    return st_target_check(guest->memory.target, &ignored);
}

static bool lacks_movable(const struct st_guest *guest, const struct st_guest_space *space)
{
    size_t lacking = 0;
    for (size_t i = 0; i < guest->program_count; i++) {
        lacking += guest->programs[i].is_movable;
    }
    for (size_t i = 0; space && i < space->images.count; i++) {
        lacking -= space->images.items[i].program->is_movable;
    }
    return lacking > 0;
}

static void search_unknown_pages(struct st_guest *guest, const struct st_view *view)
{
    ST_AUTO_FREE st_executable_pages pages = {0};
    const struct st_guest_space *space = known_space(guest, view);
    size_t kept = 0;
    st_guest_list_user_code(&guest->memory, view->tables, &pages);
    ST_VEC_EACH (page, &pages) {
        if (!st_guest_image_at(space, page->runtime_addr).program) {
            pages.items[kept++] = *page;
        }
    }
    pages.count = kept;
    st_guest_search_pages(guest, view, &pages);
}

struct st_guest_space *st_guest_scan_user(struct st_guest *guest, const struct st_view *view)
{
    struct st_view bulk = st_view_in_bulk(*view);
    struct st_guest_space *space = known_space(guest, view);
    for (size_t i = space ? space->images.count : 0; i-- > 0;) {
        if (!is_present(space->images.items[i], &bulk) && st_guest_is_readable(guest)) {
            remove_image(guest, space, space->images.items[i]);
        }
    }

    add_fixed(guest, view, NULL);
    if (lacks_movable(guest, known_space(guest, view))) {
        search_unknown_pages(guest, view);
    }
    space = st_guest_user_space(guest, view->tables);
    if (space) {
        space->view = bulk;
    }
    return space;
}

/*
 * If we cannot tell RAM from devices, we look only for the program that the hart is in. Firmware
 * is there wherever the hart is, which may be a boot ROM.
 */
static bool try_kernel_view(struct st_guest *guest, struct st_view view, uint64_t pc)
{
    view = st_view_in_bulk(view);
    if (view.asks_hart && view.is_user) {
        return false;
    }
    bool is_firmware = !view.tables.levels && (guest->program_count == 1 || !guest->memory.system);
    view.is_user = false;
    add_fixed(guest, &view, view.asks_hart && !is_firmware ? &pc : NULL);
    search_at(guest, &view, pc);

    ST_VEC_EACH (image, &guest->kernel.images) {
        if (is_present(*image, &view)) {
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
        uint64_t pc = hart->thread.registers.pc;
        if (hart->privilege != ST_PRIVILEGE_SUPERVISOR) {
            continue;
        }
        if (try_kernel_view(guest, st_view_of_hart(memory, hart), pc)) {
            return true;
        }
        guest->unknown_kernel_pc = pc;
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
