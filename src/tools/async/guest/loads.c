#include "tools/async/guest/loads.h"

#include "base/must.h"

bool st_guest_has_loads(const struct st_guest *guest)
{
    for (size_t i = 0; i < guest->program_count; i++) {
        if (guest->programs[i].is_movable && guest->programs[i].trap_returns.count == 0) {
            return guest->memory.target->has_physical_memory;
        }
    }
    return false;
}

/* By runtime address: the physical address plus one. */
static struct st_map *known_code(struct st_guest *guest, uint64_t root)
{
    struct st_map *known = st_map_get_pointer(&guest->known_code, root);
    if (!known) {
        known = st_must(st_arena_new(&guest->arena, struct st_map, 1));
        st_must(st_map_put(&guest->known_code, root, (uintptr_t)known));
    }
    return known;
}

void st_guest_note_trap_return(struct st_guest *guest, const struct st_hart *hart)
{
    struct st_guest_memory *memory = &guest->memory;
    struct st_view view = {memory, st_guest_tables(memory, hart->satp), .is_user = true};
    struct st_trap_query query = {
        .read_register = st_read_hart_register,
        .context = &(struct st_hart_reader){memory->target, hart->thread.tid},
    };
    uint64_t pc;
    if (!view.tables.levels || !memory->system->resumes_user(&query, &pc)) {
        return;
    }

    /* A new process may get the very pages of an old one, so that of the pc always counts. */
    ST_AUTO_FREE st_code_pages pages = {0};
    struct st_map *known = known_code(guest, view.tables.root);
    struct st_map now = {0};
    size_t kept = 0;
    st_guest_list_user_code(memory, view.tables, &pages);
    ST_VEC_EACH (page, &pages) {
        st_must(st_map_put(&now, page->runtime_addr, page->physical_addr + 1));
        if (st_map_get(known, page->runtime_addr) != page->physical_addr + 1 ||
            pc - page->runtime_addr < ST_GUEST_PAGE) {
            pages.items[kept++] = *page;
        }
    }
    pages.count = kept;
    st_map_free(known);
    *known = now;

    st_guest_search_pages(guest, &view, &pages);
}
