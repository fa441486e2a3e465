/* What the plugin does when QEMU translates code: cutting it into pieces, and defining them. */
#include <stdio.h>

#include "tools/trace/record/plugin/plugin.h"

#define DEFINITION_HEADER_SIZE 16
#define MAX_PATH 4096

struct host_range {
    uintptr_t start;
    uintptr_t end;
};

static struct st_code pieces;
static ST_VEC(struct host_range) known_mappings;

static void define(uint32_t kind, uint64_t pc, const void *bytes, uint32_t size)
{
    struct st_shared *shared = st_plugin.shared;
    if (!st_fits(shared->defined_size, DEFINITION_HEADER_SIZE + size, ST_DEFINITIONS_SIZE)) {
        st_plugin_give_up(ST_PLUGIN_TOO_MUCH_CODE);
    }
    uint8_t *to = shared->definitions + shared->defined_size;
    st_store64_le(to, kind | (uint64_t)size << 32);
    st_store64_le(to + 8, pc);
    memcpy(to + DEFINITION_HEADER_SIZE, bytes, size);
    shared->defined_size += DEFINITION_HEADER_SIZE + size;
}

/* In user mode, the program's files are mapped into QEMU's own address space. */
static void define_mapping(uint64_t pc, uintptr_t host_addr)
{
    ST_VEC_EACH (range, &known_mappings) {
        if (host_addr >= range->start && host_addr < range->end) {
            return;
        }
    }

    FILE *maps = fopen("/proc/self/maps", "re");
    char line[MAX_PATH + 128];
    while (maps && fgets(line, sizeof line, maps)) {
        char *rest;
        struct host_range range = {.start = strtoull(line, &rest, 16)};
        range.end = strtoull(rest + 1, &rest, 16);
        if (host_addr < range.start || host_addr >= range.end) {
            continue;
        }

        uint64_t file_offset = strtoull(rest + strlen(" rwxp "), &rest, 16);
        const char *path = strchr(rest, '/');
        if (st_vec_push(&known_mappings, range) && path) {
            uint8_t bytes[8 + sizeof line] = {0};
            size_t length = strcspn(path, "\n");
            st_store64_le(bytes, file_offset + (host_addr - range.start));
            memcpy(bytes + 8, path, length);
            define(ST_DEFINE_MAPPING, pc, bytes, (uint32_t)(8 + length + 1));
        }
        break;
    }
    if (maps) {
        (void)fclose(maps);
    }
}

static uint32_t bits_of(const struct qemu_plugin_insn *instruction)
{
    uint8_t bytes[4] = {0};
    size_t size = st_min(qemu_plugin_insn_size(instruction), sizeof bytes);
    if (st_plugin.version >= QEMU_COPYING_VERSION) {
        qemu_copy_bytes *volatile copy = (qemu_copy_bytes *)(void (*)(void))qemu_find_bytes;
        copy(instruction, bytes, size);
    } else {
        memcpy(bytes, qemu_find_bytes(instruction), size);
    }
    return st_load32(bytes, false);
}

/* Integer arithmetic and jumps. Bits that are illegal end QEMU's own block, so they may pass. */
static bool is_simple(uint32_t bits)
{
    if ((bits & 3) != 3) {
        return !st_is_plain_access(bits) && (bits & 0xe003) != 0xa002;
    }
    return (bits & 0x57) == 0x13 || (bits & 0x5f) == 0x17 || (bits & 0x70) == 0x60;
}

static bool is_float_arithmetic(uint32_t bits)
{
    return (bits & 0x7f) == 0x53 || (bits & 0x73) == 0x43;
}

/* Whether the instruction could trap and leave no sign of it. */
static bool ends_piece(uint32_t bits, bool *has_checked_rounding)
{
    enum {
        LAST_STATIC_MODE = 4,
        DYNAMIC_MODE = 7
    };
    if (!is_float_arithmetic(bits)) {
        return !is_simple(bits) && !st_is_plain_access(bits);
    }

    /* It traps on a bad rounding mode, and frm cannot change within a block. */
    unsigned mode = bits >> 12 & 7;
    bool may_trap = mode == DYNAMIC_MODE ? !*has_checked_rounding : mode > LAST_STATIC_MODE;
    *has_checked_rounding |= mode == DYNAMIC_MODE;
    return may_trap;
}

static void instrument_piece(struct qemu_plugin_tb *tb, size_t first, const uint32_t *bits,
                             uint32_t count)
{
    struct qemu_plugin_insn *start = qemu_plugin_tb_get_insn(tb, first);
    uint64_t pc = qemu_plugin_insn_vaddr(start);
    size_t known = pieces.blocks.count;
    uint64_t number = st_code_block(&pieces, pc, bits, count);
    if (number == ST_NO_BLOCK) {
        st_plugin_give_up(ST_PLUGIN_TOO_MUCH_CODE);
    }
    if (number == known) {
        define(ST_DEFINE_PIECE, pc, bits, count * (uint32_t)sizeof *bits);
    }

    qemu_plugin_register_vcpu_insn_exec_cb(start, st_plugin_on_piece, QEMU_NO_REGISTERS,
                                           (void *)(uintptr_t)(number << 32));
    for (uint64_t i = 0; i < count; i++) {
        if (!is_simple(bits[i]) && !is_float_arithmetic(bits[i])) {
            uint64_t event = number << 32 | i << ST_EVENT_OFFSET_SHIFT | ST_EVENT_ACCESS;
            qemu_plugin_register_vcpu_mem_cb(qemu_plugin_tb_get_insn(tb, first + i),
                                             st_plugin_on_access, QEMU_NO_REGISTERS,
                                             QEMU_LOADS_AND_STORES, (void *)(uintptr_t)event);
        }
    }
}

void st_plugin_on_translation(struct qemu_plugin_tb *tb)
{
    size_t total = qemu_plugin_tb_n_insns(tb);
    if (st_plugin.is_forked || total == 0) {
        return;
    }

    pthread_mutex_lock(&st_plugin.lock);
    if (!st_plugin.is_system) {
        const struct qemu_plugin_insn *first = qemu_plugin_tb_get_insn(tb, 0);
        define_mapping(qemu_plugin_insn_vaddr(first), (uintptr_t)qemu_plugin_insn_haddr(first));
    }

    uint32_t bits[ST_MAX_PIECE];
    uint32_t count = 0;
    bool has_checked_rounding = false;
    for (size_t i = 0; i < total; i++) {
        bits[count++] = bits_of(qemu_plugin_tb_get_insn(tb, i));
        if (ends_piece(bits[count - 1], &has_checked_rounding) || count == ST_MAX_PIECE ||
            i + 1 == total) {
            instrument_piece(tb, i + 1 - count, bits, count);
            count = 0;
        }
    }
    pthread_mutex_unlock(&st_plugin.lock);
}
