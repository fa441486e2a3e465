#include "formats/elf/plt.h"

#include "base/map.h"
#include "base/scan.h"
#include "formats/elf/relocate.h"
#include "formats/elf/sections.h"

#define X86_STUB_SIZE 16
#define X86_SHORT_STUB_SIZE 8
#define RISCV_STUB_SIZE 16

#define A64_BTI_C 0xd503245fU
#define A64_NOP 0xd503201fU
#define A64_ADD_X16 0x91000210U
#define A64_BR_X17 0xd61f0220U
#define A64_AUTHENTICATE 0xd503219fU /* autia1716 */
#define A64_SAVE_X16_X30 0xa9bf7bf0U /* only the table's header does this */

/*
 * A decoder looks at the code under the cursor, which is at stub->elf_addr. It sets the size of
 * what is there, and returns whether that is a stub; then it has set the slot too.
 */
struct machine {
    uint16_t number;
    uint32_t relative; /* types of relocation */
    uint32_t indirect;
    bool (*decode)(const struct st_elf *elf, struct st_cursor in, struct st_stub *stub);
};

static bool take_bytes(struct st_cursor *in, const char *bytes)
{
    size_t size = strlen(bytes);
    return st_cursor_left(in) >= size && memcmp(in->at, bytes, size) == 0 && st_skip(in, size);
}

/* Position-independent i386 code holds this address in %ebx. For mold, it is that of .got. */
static uint64_t i386_table_base(const struct st_elf *elf, bool is_mold)
{
    const struct st_elf_section *table = is_mold ? NULL : st_elf_section_named(elf, ".got.plt");
    table = table ? table : st_elf_section_named(elf, ".got");
    return table ? table->elf_addr : 0;
}

/* [endbr] [mov $index, %r11d or %ecx] [bnd] jmp *slot */
static bool decode_x86(const struct st_elf *elf, struct st_cursor in, struct st_stub *stub)
{
    const uint8_t *start = in.at;
    stub->size = X86_STUB_SIZE;
    if (take_bytes(&in, "\xf3\x0f\x1e")) {
        st_skip(&in, 1);
    }
    if (take_bytes(&in, elf->machine == EM_386 ? "\xb9" : "\x41\xbb")) {
        st_skip(&in, 4);
    }
    take_bytes(&in, "\xf2");

    bool is_based = elf->machine == EM_386 && take_bytes(&in, "\xff\xa3");
    if (!is_based && !take_bytes(&in, "\xff\x25")) {
        return false;
    }
    uint64_t operand = (uint64_t)(int32_t)st_read_u32(&in);
    uint64_t next_addr = stub->elf_addr + (uint64_t)(in.at - start);
    bool is_mold = take_bytes(&in, "\xcc"); /* the other linkers pad with no-ops */
    if (elf->machine == EM_X86_64) {
        stub->slot = next_addr + operand;
    } else {
        stub->slot = (uint32_t)(operand + (is_based ? i386_table_base(elf, is_mold) : 0));
    }

    bool is_padded =
        is_mold ? take_bytes(&in, "\xcc") : take_bytes(&in, "\x66\x90") || take_bytes(&in, "\x90");
    if (is_padded && in.at - start == X86_SHORT_STUB_SIZE) {
        stub->size = X86_SHORT_STUB_SIZE;
    }
    return !in.failed;
}

static bool take_instruction(struct st_cursor *in, uint32_t instruction)
{
    struct st_cursor ahead = *in;
    return st_read_u32(&ahead) == instruction && st_skip(in, 4);
}

static uint64_t sign_extend(uint64_t value, unsigned width)
{
    uint64_t sign = 1ULL << (width - 1);
    return (value ^ sign) - sign;
}

/* [bti c] adrp x16, slot; ldr x17, [x16, slot]; [add x16, x16, slot] [autia1716] br x17; [nop] */
static bool decode_aarch64(const struct st_elf *elf, struct st_cursor in, struct st_stub *stub)
{
    (void)elf;
    const uint8_t *start = in.at;
    take_instruction(&in, A64_BTI_C);
    bool is_header = take_instruction(&in, A64_SAVE_X16_X30);
    uint64_t page = (stub->elf_addr + (uint64_t)(in.at - start)) & ~(uint64_t)0xfff;
    uint32_t adrp = st_read_u32(&in);
    uint32_t load = st_read_u32(&in);
    uint32_t low_bits = (load >> 10 & 0xfff) * 8;
    take_instruction(&in, A64_ADD_X16 | low_bits << 10);
    take_instruction(&in, A64_AUTHENTICATE);
    stub->size = 4;
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211 ||
        !take_instruction(&in, A64_BR_X17)) {
        return false;
    }
    while (take_instruction(&in, A64_NOP)) {
    }

    uint64_t pages = sign_extend((adrp >> 3 & 0x1ffffc) | (adrp >> 29 & 3), 21);
    stub->slot = page + (pages << 12) + low_bits;
    stub->size = (uint32_t)(in.at - start);
    return !is_header;
}

/* auipc t3, slot; ld or lw t3, slot(t3); jalr t1, t3; nop */
static bool decode_riscv(const struct st_elf *elf, struct st_cursor in, struct st_stub *stub)
{
    uint32_t auipc = st_read_u32(&in);
    uint32_t load = st_read_u32(&in);
    uint64_t slot =
        stub->elf_addr + sign_extend(auipc & 0xfffff000, 32) + sign_extend(load >> 20, 12);
    stub->slot = elf->is_64 ? slot : (uint32_t)slot;
    stub->size = RISCV_STUB_SIZE;
    return (auipc & 0xfff) == 0xe17 && (load & 0xfefff) == 0xe2e03;
}

static const struct machine machines[] = {
    {EM_X86_64, R_X86_64_RELATIVE, R_X86_64_IRELATIVE, decode_x86},
    {EM_386, R_386_RELATIVE, R_386_IRELATIVE, decode_x86},
    {EM_AARCH64, R_AARCH64_RELATIVE, R_AARCH64_IRELATIVE, decode_aarch64},
    {EM_RISCV, R_RISCV_RELATIVE, R_RISCV_IRELATIVE, decode_riscv},
};

struct stub_naming {
    struct st_elf *elf;
    const struct machine *machine;
    st_stubs *stubs;
    struct st_map by_slot;     /* a stub's index plus one */
    struct st_map by_resolver; /* the same, for the stubs of indirect functions */
    size_t unmatched;
    struct st_error err;
};

static bool decode_section(struct stub_naming *naming, const char *name)
{
    const struct st_elf_section *section = st_elf_section_named(naming->elf, name);
    struct st_cursor in = st_elf_section_content(naming->elf, name);
    struct st_stub stub = {.elf_addr = section ? section->elf_addr : 0};
    in.big_endian = false; /* instructions never are */
    for (; st_cursor_left(&in) > 0; stub.elf_addr += stub.size, st_skip(&in, stub.size)) {
        if (naming->machine->decode(naming->elf, in, &stub) && !st_vec_push(naming->stubs, stub)) {
            return false;
        }
    }
    return true;
}

/* With SHT_REL, the address of an indirect function's resolver is in the slot. */
static uint64_t content_of_slot(const struct st_elf *elf, uint64_t slot)
{
    uint8_t bytes[8 + ST_SLACK] = {0};
    uint64_t offset;
    struct st_error ignored;
    unsigned size = elf->is_64 ? 8 : 4;
    bool is_read = st_elf_offset_of_addr(elf, slot, &offset) &&
                   st_file_read(elf->file, offset, bytes, size, &ignored);
    return is_read ? st_load_sized(bytes, size, elf->big_endian) : 0;
}

static bool match(struct stub_naming *naming, const struct st_elf_section *section,
                  const struct st_elf_symbols *imports, const struct st_relocation *relocation)
{
    uint64_t number = st_map_get(&naming->by_slot, relocation->offset);
    if (!number) {
        return true;
    }
    naming->unmatched--;
    if (relocation->type == naming->machine->indirect) {
        uint64_t resolver = section->type == SHT_RELA
                                ? relocation->addend
                                : content_of_slot(naming->elf, relocation->offset);
        return st_map_put(&naming->by_resolver, resolver, number);
    }
    if (relocation->symbol < imports->count) {
        uint32_t name = st_elf_symbol_at(imports, relocation->symbol).name;
        naming->stubs->items[number - 1].target = st_lazy_section_string(imports->names, name);
    }
    return true;
}

/* Linkers put the relative relocations, which can be millions, first. So this reads backwards. */
static bool read_relocations(struct stub_naming *naming, const struct st_elf_section *section)
{
    struct st_elf *elf = naming->elf;
    struct st_elf_symbols imports;
    if (!st_elf_symbols_open(elf, section->link, &imports, &naming->err)) {
        imports.count = 0; /* a static program has none */
    }
    struct st_lazy_section *content = st_elf_lazy_section(elf, section, &naming->err);
    uint64_t size = (uint64_t)(elf->is_64 ? 8 : 4) * (section->type == SHT_RELA ? 3 : 2);
    for (uint64_t left = content ? content->size / size : 0; left > 0 && naming->unmatched > 0;
         left--) {
        struct st_cursor in = st_lazy_section_block(content, (left - 1) * size, size);
        struct st_relocation relocation;
        if (!st_elf_next_relocation(elf, section, &in, &relocation) ||
            relocation.type == naming->machine->relative) {
            break;
        }
        if (!match(naming, section, &imports, &relocation)) {
            return false;
        }
    }
    return naming->err.code != ENOMEM;
}

/* Among aliases, one that does not begin with an underscore is the name that people know. */
static void name_indirect(struct stub_naming *naming, const struct st_elf_symbols *own)
{
    for (size_t i = 0; naming->by_resolver.count > 0 && i < own->count; i++) {
        struct st_elf_symbol symbol = st_elf_symbol_at(own, i);
        uint64_t number =
            symbol.type == STT_GNU_IFUNC ? st_map_get(&naming->by_resolver, symbol.value) : 0;
        struct st_slice *target = number ? &naming->stubs->items[number - 1].target : NULL;
        if (target && (target->length == 0 || *target->text == '_')) {
            struct st_slice name = st_lazy_section_string(own->names, symbol.name);
            *target = st_scan_until(&name, '@');
        }
    }
}

static bool name_stubs(struct stub_naming *naming, const struct st_elf_symbols *own)
{
    const struct st_elf *elf = naming->elf;
    bool ok = st_map_reset(&naming->by_slot, naming->stubs->count);
    for (size_t i = 0; ok && i < naming->stubs->count; i++) {
        ok = st_map_put(&naming->by_slot, naming->stubs->items[i].slot, i + 1);
    }

    naming->unmatched = naming->by_slot.count;
    for (size_t i = elf->section_count; ok && naming->unmatched > 0 && i-- > 0;) {
        const struct st_elf_section *section = &elf->sections[i];
        if ((section->type == SHT_RELA || section->type == SHT_REL) &&
            (section->flags & SHF_ALLOC)) {
            ok = read_relocations(naming, section);
        }
    }
    name_indirect(naming, own);
    return ok;
}

bool st_elf_find_stubs(struct st_elf *elf, const struct st_elf_symbols *own, st_stubs *stubs)
{
    static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
    struct stub_naming naming = {.elf = elf, .stubs = stubs};
    for (size_t i = 0; elf->type != ET_REL && i < ST_COUNT(machines); i++) {
        naming.machine = machines[i].number == elf->machine ? &machines[i] : naming.machine;
    }

    bool ok = true;
    for (size_t i = 0; ok && naming.machine && i < ST_COUNT(sections); i++) {
        ok = decode_section(&naming, sections[i]);
    }
    ok = ok && (stubs->count == 0 || name_stubs(&naming, own));
    st_map_free(&naming.by_slot);
    st_map_free(&naming.by_resolver);
    return ok;
}
