/* Changing a file within one small window, so that all else stays where offsets expect it. */
#include <elf.h>
#include <stdlib.h>

#include "base/scan.h"
#include "target.h"

#define TRIES 32
#define HEADER_FIELDS 24

struct part {
    size_t start;
    size_t size;
};

static bool is_wanted(const char *name, size_t room, const char *sections)
{
    for (struct st_slice rest = st_slice_of(sections); rest.length > 0;) {
        struct st_slice prefix = st_scan_word(&rest);
        if (prefix.length <= room && memcmp(name, prefix.text, prefix.length) == 0) {
            return true;
        }
    }
    return false;
}

/* One of the wanted sections of a little-endian, 64-bit file; failing that, the whole file. */
static struct part choose_part(const uint8_t *data, size_t size, const char *sections,
                               unsigned *seed)
{
    struct part chosen = {0, size};
    Elf64_Ehdr header = {0};
    memcpy(&header, data, st_min(size, sizeof header));
    if (header.e_shstrndx >= header.e_shnum ||
        !st_fits(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr), size)) {
        return chosen;
    }

    Elf64_Shdr names;
    memcpy(&names, data + header.e_shoff + header.e_shstrndx * sizeof names, sizeof names);
    unsigned weights = 0;
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section;
        memcpy(&section, data + header.e_shoff + i * sizeof section, sizeof section);
        uint64_t name = names.sh_offset + section.sh_name;
        if (name < size && section.sh_size && st_fits(section.sh_offset, section.sh_size, size) &&
            is_wanted((const char *)data + name, size - name, sections)) {
            unsigned weight = st_bit_width(section.sh_size) * st_bit_width(section.sh_size);
            weights += weight;
            if ((unsigned)rand_r(seed) % weights < weight) {
                chosen = (struct part){section.sh_offset, section.sh_size};
            }
        }
    }
    return chosen;
}

/* What matters most is near either end, or near an offset that the header holds. */
static size_t choose_place(const uint8_t *bytes, size_t size, unsigned *seed)
{
    size_t distance = (size_t)rand_r(seed) % st_min(size, (size_t)256 << rand_r(seed) % 16);
    size_t field = (size_t)rand_r(seed) % HEADER_FIELDS * sizeof(uint32_t);
    uint32_t offset = st_fits(field, sizeof offset, size) ? st_load32(bytes + field, false) : 0;
    if (rand_r(seed) % 4 == 0) {
        return size - 1 - distance;
    }
    return offset + distance < size ? offset + distance : distance;
}

static bool is_blank(const uint8_t *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

size_t fuzz_mutate_in_place(uint8_t *data, size_t size, const char *sections, unsigned seed)
{
    if (size == 0) {
        return 0;
    }
    struct part part = choose_part(data, size, sections, &seed);
    struct part window = part;
    for (int i = 0; i < TRIES && (i == 0 || is_blank(data + window.start, window.size)); i++) {
        size_t at = choose_place(data + part.start, part.size, &seed);
        window = (struct part){part.start + at, st_min(part.size - at, 8U << rand_r(&seed) % 5)};
    }
    LLVMFuzzerMutate(data + window.start, window.size, window.size);
    return size;
}
