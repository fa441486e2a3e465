#include "tools/crash/cause/death.h"

#include "tools/crash/log/pattern.h"

uint64_t st_death_word(const struct st_death *death, uint64_t runtime_addr)
{
    uint64_t word;
    st_memory_sized_word(&death->memory, runtime_addr, death->core->arch->word_size, &word);
    return word;
}

const struct st_death_frame *st_death_find(const struct st_death *death, const char *const *names)
{
    ST_VEC_EACH (frame, &death->frames) {
        for (const struct symtrail_frame *at = &frame->named->result.frame; at; at = at->caller) {
            if (st_is_listed(at->function, names)) {
                return frame;
            }
        }
    }
    return NULL;
}

bool st_death_is_constant(const struct st_death *death, uint64_t runtime_addr)
{
    struct st_vma vma = st_address_space_vma(death->crash->target->space, runtime_addr);
    return vma.has_file && !(vma.flags & ST_MAPPING_WRITE);
}

static bool is_control(char character)
{
    return (uint8_t)character < ' ' && (character == '\0' || !strchr("\t\n\r\x1b", character));
}

const char *st_death_text(struct st_death *death, uint64_t runtime_addr, uint64_t length)
{
    char bytes[ST_LONGEST_MESSAGE];
    size_t size = st_min(length, sizeof bytes);
    if (size == 0 || st_memory_read(&death->memory, runtime_addr, bytes, size) != ST_MEMORY_READ) {
        return NULL;
    }
    for (size_t i = 0; i < size; i++) {
        if (is_control(bytes[i])) {
            return NULL;
        }
    }

    bool is_cut = size < length;
    while (size > 0 && (uint8_t)bytes[size - 1] <= ' ') {
        size--;
    }
    return size > 0 ? st_crash_printf(death->crash, "%.*s%s", (int)size, bytes, is_cut ? ".." : "")
                    : NULL;
}

const char *st_death_c_string(struct st_death *death, uint64_t runtime_addr)
{
    uint64_t length = 0;
    for (char byte = 1; length <= ST_LONGEST_MESSAGE; length++) {
        if (st_memory_read(&death->memory, runtime_addr + length, &byte, 1) != ST_MEMORY_READ) {
            return NULL;
        }
        if (byte == '\0') {
            break;
        }
    }
    return st_death_text(death, runtime_addr, length);
}
