#include "tools/async/guest/loads.h"

#include "base/must.h"
#include "tools/async/guest/code_match.h"

/* A process may never run, while its harts return from interrupts for ever. */
#define MOST_RETURNS 256

void st_load_watch_free(struct st_load_watch *watch)
{
    ST_VEC_EACH (space, &watch->spaces) {
        st_map_free(&space->pages);
    }
    st_vec_free(&watch->spaces);
    st_map_free(&watch->by_root);
}

bool st_guest_has_loads(const struct st_guest *guest)
{
    for (size_t i = 0; i < guest->program_count; i++) {
        if (guest->programs[i].is_movable && !st_guest_elf_is_kernel(&guest->programs[i])) {
            return guest->memory.target->has_physical_memory;
        }
    }
    return false;
}

static struct st_known_code *known_code(struct st_load_watch *watch, uint64_t root)
{
    if (!st_map_get(&watch->by_root, root)) {
        st_vec_add(&watch->spaces, (struct st_known_code){0});
        st_must(st_map_put(&watch->by_root, root, watch->spaces.count));
    }
    return &watch->spaces.items[st_map_get(&watch->by_root, root) - 1];
}

static void set_returns_left(struct st_load_watch *watch, struct st_known_code *known,
                             unsigned count)
{
    watch->waiting_count += (size_t)(count > 0) - (size_t)(known->returns_left > 0);
    known->returns_left = count;
}

/* A new process may get the very pages of an old one, so the first always counts as new. */
static void look_at_space(struct st_load_watch *watch, struct st_guest *guest,
                          const struct st_hart *hart, bool is_filled)
{
    struct st_view view = {&guest->memory, st_guest_tables(&guest->memory, hart->satp),
                           .is_user = true};
    ST_AUTO_FREE st_executable_pages pages = {0};
    st_guest_list_user_code(&guest->memory, view.tables, &pages);

    struct st_known_code *known = known_code(watch, view.tables.root);
    struct st_map now = {0};
    size_t kept = 0;
    ST_VEC_EACH (page, &pages) {
        bool is_new = st_map_get(&known->pages, page->runtime_addr) != page->physical_addr + 1;
        if (!is_new || is_filled || !st_page_is_blank(&view, page->runtime_addr)) {
            st_must(st_map_put(&now, page->runtime_addr, page->physical_addr + 1));
        }
        if (is_new || kept == 0) {
            pages.items[kept++] = *page;
        }
    }
    set_returns_left(watch, known, now.count < pages.count ? MOST_RETURNS : 0);
    st_map_free(&known->pages);
    known->pages = now;

    pages.count = kept;
    st_guest_search_pages(guest, &view, &pages);
}

void st_load_watch_start(struct st_load_watch *watch, struct st_guest *guest)
{
    ST_AUTO_FREE st_harts harts = {0};
    st_guest_memory_invalidate(&guest->memory);
    st_read_harts(guest->memory.target, &harts);
    ST_VEC_EACH (hart, &harts) {
        look_at_space(watch, guest, hart, hart->privilege == ST_PRIVILEGE_USER);
    }
}

void st_load_watch_breakpoints(const struct st_load_watch *watch,
                               const struct st_guest_elf *program, st_u64s *elf_addrs)
{
    const struct st_kernel_instructions *code = &program->kernel_code;
    if (st_guest_elf_is_kernel(program)) {
        st_must(st_vec_append(elf_addrs, code->fences.items, code->fences.count));
    }
    if (watch->waiting_count > 0) {
        st_must(st_vec_append(elf_addrs, code->trap_returns.items, code->trap_returns.count));
    }
}

static void take_return(struct st_load_watch *watch, struct st_guest *guest,
                        const struct st_hart *hart)
{
    struct st_trap_query query = {
        .read_register = st_read_hart_register,
        .context = &(struct st_hart_reader){guest->memory.target, hart->thread.tid},
    };
    uint64_t root = st_guest_tables(&guest->memory, hart->satp).root;
    if (known_code(watch, root)->returns_left && guest->memory.system->is_user_trap(&query)) {
        look_at_space(watch, guest, hart, true);
    }
    ST_VEC_EACH (known, &watch->spaces) {
        set_returns_left(watch, known, known->returns_left - (known->returns_left > 0));
    }
}

static bool has_addr(const struct st_guest_elf *program, const st_u64s *elf_addrs,
                     uint64_t runtime_addr)
{
    ST_VEC_EACH (placement, &program->placements) {
        ST_VEC_EACH (elf_addr, elf_addrs) {
            if (*elf_addr + placement->bias == runtime_addr) {
                return true;
            }
        }
    }
    return false;
}

bool st_load_watch_hit(struct st_load_watch *watch, struct st_guest *guest,
                       const struct st_hart *hart)
{
    bool was_waiting = watch->waiting_count > 0;
    uint64_t pc = hart->thread.registers.pc;
    for (size_t i = 0; i < guest->program_count && hart->privilege == ST_PRIVILEGE_SUPERVISOR;
         i++) {
        const struct st_guest_elf *program = &guest->programs[i];
        if (has_addr(program, &program->kernel_code.trap_returns, pc)) {
            take_return(watch, guest, hart);
        }
        if (has_addr(program, &program->kernel_code.fences, pc)) {
            look_at_space(watch, guest, hart, false);
        }
    }
    return was_waiting != (watch->waiting_count > 0);
}
