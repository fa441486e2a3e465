#include "tools/trace/lib/iss/ram.h"

static struct st_ram_page *find_page(const struct st_ram *ram, uint64_t address)
{
    return st_map_get_pointer(&ram->pages, address / ST_RV_PAGE);
}

static struct st_ram_page *add_page(struct st_ram *ram, uint64_t address)
{
    struct st_ram_page *page =
        ram->pages.count < ST_RAM_MOST_PAGES ? calloc(1, sizeof *page) : NULL;
    if (!page || !st_map_put(&ram->pages, address / ST_RV_PAGE, (uintptr_t)page)) {
        free(page);
        return NULL;
    }
    page->address = address - address % ST_RV_PAGE;
    return page;
}

struct st_ram_page *st_ram_page(struct st_ram *ram, uint64_t address)
{
    struct st_ram_page *page = find_page(ram, address) ?: add_page(ram, address);
    if (!page || (!page->is_listed && !st_vec_push(&ram->listed, page))) {
        ram->has_failed = true;
        return &ram->spare;
    }
    page->is_listed = true;
    return page;
}

static void tell_of_change(const struct st_ram *ram, const struct st_ram_page *page)
{
    if (ram->on_change) {
        ram->on_change(ram->context, page);
    }
}

void st_ram_write(struct st_ram *ram, uint64_t address, const void *bytes, size_t size)
{
    for (size_t done = 0, part; done < size && !ram->has_failed; done += part) {
        size_t offset = (address + done) % ST_RV_PAGE;
        part = st_min(size - done, ST_RV_PAGE - offset);

        struct st_ram_page *page = st_ram_page(ram, address + done);
        if (bytes) {
            memcpy(page->bytes + offset, (const uint8_t *)bytes + done, part);
        }
        memset(page->known + offset, bytes ? UINT8_MAX : 0, part);
        if (page->old_code && bytes) {
            memcpy(page->old_code->bytes + offset, page->bytes + offset, part);
            memset(page->old_code->known + offset, UINT8_MAX, part);
        }
        ram->epoch += page->is_page_table;
        tell_of_change(ram, page);
    }
}

bool st_ram_read(const struct st_ram *ram, uint64_t address, void *bytes, size_t size)
{
    uint8_t *out = bytes;
    uint8_t known = UINT8_MAX;
    const struct st_ram_page *page = NULL;
    for (size_t i = 0; i < size; i++) {
        size_t offset = (address + i) % ST_RV_PAGE;
        if (i == 0 || offset == 0) {
            page = find_page(ram, address + i);
        }
        out[i] = page ? page->bytes[offset] : 0;
        known &= page ? page->known[offset] : 0;
    }
    return known == UINT8_MAX;
}

void st_ram_forget_all(struct st_ram *ram)
{
    ST_VEC_EACH (listed, &ram->listed) {
        struct st_ram_page *page = *listed;
        if (!page->is_constant || page->is_written) {
            memset(page->known, 0, sizeof page->known);
            tell_of_change(ram, page);
        }
        free(page->old_code);
        page->old_code = NULL;
        page->is_listed = false;
    }
    ram->listed.count = 0;
    ram->epoch++;
}

struct st_old_code *st_ram_old_code(struct st_ram *ram, struct st_ram_page *page)
{
    if (page->is_unfenced && !page->old_code) {
        page->old_code = calloc(1, sizeof *page->old_code);
        ram->has_failed |= !page->old_code;
    }
    return page->old_code;
}

void st_ram_keep_code(struct st_ram *ram, struct st_ram_page *page)
{
    static const uint8_t nothing[ST_RV_PAGE];
    if (page->is_unfenced) {
        return;
    }
    page->is_unfenced = st_vec_push(&ram->unfenced, page);
    page->was_executed = page->is_executed;
    ram->has_failed |= !page->is_unfenced;
    if (memcmp(page->known, nothing, sizeof nothing) != 0 && st_ram_old_code(ram, page)) {
        memcpy(page->old_code->bytes, page->bytes, sizeof page->bytes);
        memcpy(page->old_code->known, page->known, sizeof page->known);
    }
}

void st_ram_fence_code(struct st_ram *ram)
{
    ST_VEC_EACH (page, &ram->unfenced) {
        free((*page)->old_code);
        (*page)->old_code = NULL;
        (*page)->is_unfenced = false;
    }
    ram->epoch += ram->unfenced.count;
    ram->unfenced.count = 0;
}

void st_ram_forget_if(struct st_ram *ram, bool (*is_lost)(void *context, uint64_t address),
                      void *context)
{
    size_t kept = 0;
    ST_VEC_EACH (listed, &ram->listed) {
        struct st_ram_page *page = *listed;
        page->is_listed = !is_lost(context, page->address);
        if (page->is_listed) {
            ram->listed.items[kept++] = page;
        } else {
            memset(page->known, 0, sizeof page->known);
            free(page->old_code);
            page->old_code = NULL;
            tell_of_change(ram, page);
        }
    }
    ram->listed.count = kept;
    ram->epoch++;
}

void st_ram_free(struct st_ram *ram)
{
    st_ram_fence_code(ram);
    st_vec_free(&ram->unfenced);
    for (size_t i = 0; ram->pages.entries && i <= ram->pages.mask; i++) {
        free((void *)(uintptr_t)ram->pages.entries[i].value);
    }
    st_map_free(&ram->pages);
    st_vec_free(&ram->listed);
}
