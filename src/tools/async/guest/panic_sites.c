#include "tools/async/guest/panic_sites.h"

#include "base/must.h"

#define MOST_FILES 64
#define LONGEST_PATH 256
#define EXTENSION ".rs"

struct panic_site {
    uint64_t runtime_addr;
    uint64_t path_addr;
    uint64_t line;
};

typedef ST_VEC(struct panic_site) panic_sites;

static bool is_own_path(struct st_guest_image image, uint64_t runtime_addr, uint64_t length)
{
    char end[sizeof EXTENSION - 1];
    if (length <= sizeof end || length > LONGEST_PATH) {
        return false;
    }
    struct st_slice first = st_image_bytes(image, runtime_addr, 1);
    return first.length > 0 && first.text[0] != '/' &&
           st_image_copy(&image, runtime_addr + length - sizeof end, end, sizeof end) ==
               ST_MEMORY_READ &&
           memcmp(end, EXTENSION, sizeof end) == 0;
}

static void keep_if_last(panic_sites *sites, struct panic_site added)
{
    ST_VEC_EACH (site, sites) {
        if (site->path_addr == added.path_addr) {
            *site = added.line > site->line ? added : *site;
            return;
        }
    }
    if (sites->count < MOST_FILES) {
        st_vec_add(sites, added);
    }
}

/* A record has the address and the length of the path, and then the line. */
void st_list_last_panic_sites(struct st_guest_image image, st_u64s *runtime_addrs)
{
    ST_AUTO_FREE panic_sites sites = {0};
    unsigned word = image.program->traced->module->elf->is_64 ? sizeof(uint64_t) : sizeof(uint32_t);
    size_t size = 2ULL * word + sizeof(uint32_t);
    ST_VEC_EACH (section, &image.program->sections) {
        for (uint64_t at = -section->elf_addr % word; at + size <= section->size; at += word) {
            struct st_cursor in = st_cursor_over(section->bytes + at, size, false);
            struct panic_site site = {.runtime_addr = section->elf_addr + at + image.bias};
            site.path_addr = st_read_sized(&in, word);
            uint64_t length = st_read_sized(&in, word);
            site.line = st_read_sized(&in, sizeof(uint32_t));
            if (is_own_path(image, site.path_addr, length)) {
                keep_if_last(&sites, site);
            }
        }
    }
    ST_VEC_EACH (site, &sites) {
        st_vec_add(runtime_addrs, site->runtime_addr);
    }
}
