#include "tools/async/guest/memory.h"

#include "base/must.h"
#include "base/scan.h"

#define BLOCK 1024 /* it fits one of QEMU's packets */
#define UNREADABLE UINT64_MAX
#define MOST_TABLES 512       /* of one process */
#define MOST_CODE_PAGES 65536 /* likewise */

void st_guest_memory_free(struct st_guest_memory *memory)
{
    st_vec_free(&memory->ram);
    st_map_free(&memory->blocks);
    st_vec_free(&memory->bytes);
}

void st_guest_memory_invalidate(struct st_guest_memory *memory)
{
    st_map_free(&memory->blocks);
    memory->bytes.count = 0;
}

bool st_read_harts(struct st_target *target, st_harts *harts)
{
    ST_AUTO_FREE st_u64s ids = {0};
    if (!st_target_list_threads(target, &ids)) {
        return false;
    }
    ST_VEC_EACH (id, &ids) {
        struct st_hart hart;
        if (!st_target_read_hart(target, *id, &hart)) {
            return false;
        }
        st_vec_add(harts, hart);
    }
    return true;
}

bool st_read_hart_register(void *reader, const char *name, uint64_t *value)
{
    const struct st_hart_reader *self = reader;
    return st_target_read_register(self->target, self->hart, name, value);
}

/* A line is like "0000000080000000-0000000087ffffff (prio 0, ram): name". */
static void ask_for_ram(struct st_guest_memory *memory)
{
    ST_CLEANUP(st_buffer_free) struct st_buffer map = {0};
    memory->has_asked_for_ram = true;
    st_target_monitor(memory->target, "info mtree -f", &map);
    for (struct st_slice in = st_buffer_slice(&map); in.length;) {
        struct st_slice line = st_slice_trim(st_scan_until(&in, '\n'));
        uint64_t first;
        uint64_t last;
        if (st_scan_hex(&line, &first) && st_scan_literal(&line, "-") &&
            st_scan_hex(&line, &last)) {
            st_scan_until(&line, ',');
            if (st_slice_starts(line, " ram)") || st_slice_starts(line, " rom")) {
                st_vec_add(&memory->ram, (struct st_address_range){first, last + 1});
            }
        }
    }
}

bool st_guest_is_ram(struct st_guest_memory *memory, uint64_t physical_addr)
{
    if (!memory->has_asked_for_ram) {
        ask_for_ram(memory);
    }
    ST_VEC_EACH (range, &memory->ram) {
        if (physical_addr >= range->start && physical_addr < range->end) {
            return true;
        }
    }
    return memory->ram.count == 0;
}

/* It lasts until the next call. NULL if it cannot be read. */
static const uint8_t *block_at(struct st_guest_memory *memory, uint64_t physical_addr)
{
    st_bytes *bytes = &memory->bytes;
    uint64_t end = st_map_get(&memory->blocks, physical_addr);
    if (!end) {
        if (!memory->target->has_physical_memory || !st_guest_is_ram(memory, physical_addr)) {
            return NULL;
        }
        st_must(st_vec_reserve(bytes, BLOCK));
        bool is_read =
            st_target_read_physical(memory->target, physical_addr, bytes->items + bytes->count,
                                    BLOCK) == ST_MEMORY_READ;
        bytes->count += is_read ? BLOCK : 0;
        end = is_read ? bytes->count : UNREADABLE;
        st_must(st_map_put(&memory->blocks, physical_addr, end));
    }
    return end == UNREADABLE ? NULL : bytes->items + end - BLOCK;
}

/* The bytes must lie in one block. */
static bool read_physical(void *memory, uint64_t physical_addr, void *to, size_t size)
{
    const uint8_t *block = block_at(memory, physical_addr - physical_addr % BLOCK);
    if (block) {
        memcpy(to, block + physical_addr % BLOCK, size);
    }
    return block != NULL;
}

struct st_page_tables st_guest_tables(const struct st_guest_memory *memory, uint64_t satp)
{
    struct st_page_tables tables = {0};
    if (memory->system) {
        memory->system->tables_of(satp, 8U * memory->arch->word_size, &tables);
    }
    return tables;
}

struct st_view st_view_of_hart(struct st_guest_memory *memory, const struct st_hart *hart)
{
    struct st_view view = {memory, .asks_hart = true, .hart = hart->thread.tid};
    if (hart->privilege <= ST_PRIVILEGE_SUPERVISOR) {
        view.tables = st_guest_tables(memory, hart->satp);
        view.is_user = view.tables.levels && hart->privilege == ST_PRIVILEGE_USER;
    }
    return view;
}

struct st_view st_view_in_bulk(struct st_view view)
{
    view.asks_hart &= !view.memory->target->has_physical_memory;
    return view;
}

bool st_view_translate(const struct st_view *view, uint64_t runtime_addr,
                       struct st_translation *translation)
{
    *translation = (struct st_translation){.physical_addr = runtime_addr, .is_writable = true};
    return (!view->tables.levels ||
            view->memory->system->translate(view->tables, runtime_addr, read_physical, view->memory,
                                            translation)) &&
           translation->is_user == view->is_user;
}

static void add_page(void *context, uint64_t runtime_addr, uint64_t physical_addr)
{
    st_executable_pages *pages = context;
    st_vec_add(pages, (struct st_executable_page){runtime_addr, physical_addr});
}

void st_guest_list_user_code(struct st_guest_memory *memory, struct st_page_tables tables,
                             st_executable_pages *pages)
{
    struct st_code_listing listing = {
        .read = read_physical,
        .add_page = add_page,
        .read_context = memory,
        .context = pages,
        .tables_left = MOST_TABLES,
        .pages_left = MOST_CODE_PAGES,
    };
    pages->count = 0;
    if (!tables.levels || !memory->system->list_user_code(tables, &listing)) {
        pages->count = 0;
    }
}

enum st_memory_status st_view_read(const struct st_view *view, uint64_t runtime_addr, void *to,
                                   size_t size)
{
    if (view->asks_hart) {
        return st_target_read(view->memory->target, view->hart, runtime_addr, to, size);
    }
    for (size_t done = 0; done < size;) {
        struct st_translation translation;
        uint64_t at = runtime_addr + done;
        size_t piece = st_min(size - done, BLOCK - at % BLOCK);
        if (!st_view_translate(view, at, &translation) ||
            !read_physical(view->memory, translation.physical_addr, (uint8_t *)to + done, piece)) {
            return ST_MEMORY_UNMAPPED;
        }
        done += piece;
    }
    return ST_MEMORY_READ;
}

static enum st_memory_status read_view(void *view, uint64_t runtime_addr, void *to, size_t size)
{
    return st_view_read(view, runtime_addr, to, size);
}

struct st_memory st_view_memory(struct st_view *view)
{
    return (struct st_memory){.read = read_view, .context = view};
}
