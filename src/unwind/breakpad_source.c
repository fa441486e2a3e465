/*
 * Rows from the STACK CFI records of a Breakpad symbol file.
 *
 * A rule is a register's name with a colon, and then an expression in postfix. The writers turn
 * DWARF's rules into the form `BASE OFFSET + ^`, with or without the last three words.
 */
#include "arch/arch.h"
#include "base/scan.h"
#include "base/sort.h"
#include "formats/breakpad/cfi.h"
#include "unwind/source.h"

/* The columns that follow those of the general registers. */
enum {
    UNTRACKED = ST_REGISTER_COUNT,
    CFA,
    RETURN_ADDRESS,
    COLUMNS,
};

struct breakpad_rules {
    const struct st_arch *arch;
    const struct st_breakpad_cfi_entry *entries;
    size_t count;
    const char *text;
};

static const struct st_arch *arch_named(struct st_slice name)
{
    static const struct {
        const char *name;
        const struct st_arch *arch;
    } machines[] = {
        {"x86_64", &st_arch_x86_64}, {"x86", &st_arch_i386},        {"arm64", &st_arch_aarch64},
        {"arm", &st_arch_arm},       {"riscv64", &st_arch_riscv64},
    };
    for (size_t i = 0; i < ST_COUNT(machines); i++) {
        if (st_is_word(name, machines[i].name)) {
            return machines[i].arch;
        }
    }
    return NULL;
}

static const void *open_rules(struct st_module *module, uint32_t *count)
{
    struct st_error err;
    ST_CLEANUP(st_breakpad_cfi_free) struct st_breakpad_cfi cfi = {0};
    *count = 0;
    if (!st_slice_is(st_slice_of(module->format_name), "Breakpad")) {
        return NULL;
    }
    if (!st_breakpad_read_cfi(&cfi, module->file, &err)) {
        st_warn(&module->settings->warner, "%s: %s", module->path, err.message);
        return NULL;
    }

    struct breakpad_rules rules = {arch_named(st_slice_of(cfi.machine)),
                                   .count = cfi.entries.count};
    if (!rules.arch || rules.count == 0) {
        return NULL;
    }
    struct st_arena *arena = &module->arena;
    rules.entries = st_arena_copy(arena, cfi.entries.items, rules.count * sizeof *rules.entries);
    rules.text = st_arena_copy(arena, cfi.text.bytes.items, cfi.text.bytes.count);
    const void *kept = st_allocated(
        rules.entries && rules.text ? st_arena_copy(arena, &rules, sizeof rules) : NULL);
    *count = kept ? (uint32_t)st_min(rules.count, UINT32_MAX - 1) : 0;
    return kept;
}

static bool find_entry(const void *table, uint64_t elf_addr, uint32_t *number)
{
    const struct breakpad_rules *rules = table;
    size_t past = ST_PARTITION_POINT(i, rules->count, rules->entries[i].addr <= elf_addr);
    *number = (uint32_t)past - 1;
    return past > 0;
}

/* Breakpad has the names of RISC-V's ABI, where GDB has numbers. */
static const char *const riscv_names[ST_REGISTER_COUNT] = {
    "zero", "ra", "sp", "gp", "tp",  "t0",  "t1", "t2", "s0", "s1", "a0",
    "a1",   "a2", "a3", "a4", "a5",  "a6",  "a7", "s2", "s3", "s4", "s5",
    "s6",   "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
};

static uint8_t column_named(const struct st_arch *arch, struct st_slice name)
{
    const char *const *names = st_arch_is_riscv(arch) ? riscv_names : arch->register_names;
    st_scan_literal(&name, "$");
    for (uint8_t number = 0; number < arch->register_count; number++) {
        if (st_is_word(name, names[number]) || st_is_word(name, arch->register_names[number])) {
            return number;
        }
    }
    return st_is_word(name, ".cfa")  ? CFA
           : st_is_word(name, ".ra") ? RETURN_ADDRESS
           : st_is_word(name, "fp")  ? arch->fp
           : st_is_word(name, "lr")  ? arch->link
                                     : UNTRACKED;
}

/* Takes ` OFFSET +` or ` OFFSET -`, if that comes next. */
static bool take_offset(struct st_slice *in, int64_t *sum)
{
    struct st_slice rest = *in;
    struct st_slice digits = st_scan_word(&rest);
    struct st_slice operation = st_scan_word(&rest);
    bool is_negative = st_scan_literal(&digits, "-") != st_slice_is(operation, "-");
    uint64_t number;
    if (!st_scan_decimal(&digits, &number) || digits.length > 0 || number > INT32_MAX ||
        !(st_slice_is(operation, "+") || st_slice_is(operation, "-"))) {
        return false;
    }
    *sum += is_negative ? -(int64_t)number : (int64_t)number;
    *in = rest;
    return true;
}

static bool begins_rule(struct st_slice in)
{
    struct st_slice word = st_scan_word(&in);
    return word.length == 0 || st_slice_ends(word, ":");
}

/* Takes an expression. False if it has another form, and then the rule is "undefined". */
static bool take_rule(const struct st_arch *arch, struct st_slice *in, struct st_rule *rule)
{
    struct st_slice first = st_scan_word(in);
    uint8_t base = column_named(arch, first);
    int64_t offset = 0;
    while (offset == (int32_t)offset && take_offset(in, &offset)) {
    }
    st_scan_blanks(in);
    bool loads = st_scan_literal(in, "^");
    bool is_plain =
        begins_rule(*in) && offset == (int32_t)offset && (base < UNTRACKED || base == CFA);
    while (!begins_rule(*in)) {
        st_scan_word(in);
    }

    *rule = (struct st_rule){.kind = ST_RULE_UNDEFINED};
    if (is_plain && base == CFA) {
        *rule = (struct st_rule){loads ? ST_RULE_AT_OFFSET : ST_RULE_IS_OFFSET,
                                 .operand = (int32_t)offset};
    } else if (is_plain) {
        *rule = (struct st_rule){loads ? ST_RULE_AT_REGISTER : ST_RULE_IS_REGISTER, .source = base,
                                 .operand = (int32_t)offset};
    }
    return is_plain || st_is_word(first, ".undef");
}

/* Sets the rules that a record has, and a bit in *unusable for each that we cannot follow. */
static bool read_rules(const struct st_arch *arch, struct st_slice in, struct st_rule *rules,
                       uint64_t *unusable)
{
    for (struct st_slice name; (name = st_scan_word(&in)).length > 0;) {
        if (!st_slice_ends(name, ":")) {
            return false;
        }
        name.length--;
        uint8_t column = column_named(arch, name);
        bool is_usable = take_rule(arch, &in, &rules[column]);
        *unusable = (*unusable & ~(1ULL << column)) | (uint64_t)!is_usable << column;
    }
    return true;
}

/* Mozilla's writer leaves out the rule of a return address that is undefined. */
static void keep_rules(const struct st_arch *arch, const struct st_rule *rules, struct st_row *row)
{
    row->cfa = rules[CFA];
    row->return_address = rules[RETURN_ADDRESS];
    if (row->return_address.kind == ST_RULE_UNCHANGED) {
        row->return_address.kind = ST_RULE_UNDEFINED;
    }
    row->return_address.number = row->return_address.source;

    for (uint8_t number = 0; number < ST_REGISTER_COUNT; number++) {
        if (rules[number].kind != ST_RULE_UNCHANGED && number != arch->link) {
            row->rules[row->rule_count] = rules[number];
            row->rules[row->rule_count++].number = number;
        }
    }
}

static enum st_row_status compile_entry(const void *table, uint32_t number, uint64_t elf_addr,
                                        struct st_row *row)
{
    const struct breakpad_rules *self = table;
    const struct st_breakpad_cfi_entry *entry = &self->entries[number];
    if (elf_addr - entry->addr >= st_min(entry->size, UINT64_MAX - entry->addr)) {
        return ST_ROW_NONE;
    }

    struct st_rule rules[COLUMNS] = {0};
    uint64_t unusable = 0;
    uint64_t start = entry->addr;
    uint64_t end = entry->addr + st_min(entry->size, UINT64_MAX - entry->addr);
    for (struct st_slice text = {self->text + entry->text_at, entry->text_size}; text.length > 0;) {
        struct st_slice line = st_scan_until(&text, '\n');
        uint64_t addr;
        if (!st_scan_hex(&line, &addr) || addr < start) {
            return ST_ROW_DAMAGED;
        }
        if (addr > elf_addr) {
            end = st_min(end, addr);
            break;
        }
        start = addr;
        if (!read_rules(self->arch, line, rules, &unusable)) {
            return ST_ROW_DAMAGED;
        }
    }

    bool has_cfa = rules[CFA].kind == ST_RULE_IS_REGISTER || rules[CFA].kind == ST_RULE_AT_REGISTER;
    if (!has_cfa || (unusable >> RETURN_ADDRESS & 1)) {
        return ST_ROW_NONE;
    }
    *row = (struct st_row){.elf_addr = start, .size = end - start};
    keep_rules(self->arch, rules, row);
    return ST_ROW_FOUND;
}

const struct st_rule_source st_breakpad_source = {
    .open = open_rules,
    .find = find_entry,
    .compile = compile_entry,
    .is_for_symbol_files = true,
};
