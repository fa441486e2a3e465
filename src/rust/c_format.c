/* What the value printer does for C and C++ alone: text, bit fields, and the standard library. */
#include <math.h>
#include <stdio.h>

#include "arch/arch.h"
#include "rust/c_types.h"
#include "rust/names.h"
#include "rust/printer.h"

#define LONGEST_STRING (1ULL << 32)
#define WIDE_FLOAT_BIAS 16383
#define WIDE_FLOAT_SPECIAL 0x7fff

/* The names of a member in libstdc++, in libc++, and in older versions of that; or NULL. */
typedef const char *const member_names[3];

static bool read_word(struct st_value_printer *self, struct st_rust_value value, uint64_t offset,
                      uint64_t *word)
{
    uint8_t bytes[sizeof *word] = {0};
    bool ok = st_print_reads(self, value.addr + offset, bytes, value.type->index->word_size);
    *word = st_load64(bytes, false);
    return ok;
}

/* Prints up to `length` characters, or with `ends_at_nul` fewer. False if it can read none. */
static bool put_characters(struct st_value_printer *self, const char *opening, uint64_t addr,
                           uint64_t length, bool ends_at_nul)
{
    uint8_t bytes[ST_LONGEST_PRINTED_TEXT];
    uint64_t size = 0;
    for (uint64_t byte; size < length; size++) {
        if (st_value_gap_size(self->reader, addr + size, 1) ||
            !st_cached_read(&self->reader->memory, addr + size, 1, &byte)) {
            break;
        }
        length = byte == 0 && ends_at_nul ? size : length;
        if (size == length || size == sizeof bytes) {
            break;
        }
        bytes[size] = (uint8_t)byte;
    }
    if (size == 0 && length > 0) {
        return false;
    }

    st_put(self->out, opening);
    st_print_quoted(self, bytes, size, '"');
    st_put(self->out, size < length ? ".." : "");
    return true;
}

static void put_sized_text(struct st_value_printer *self, uint64_t addr, uint64_t length)
{
    if (length >= LONGEST_STRING) {
        st_print_fault(self, ST_FAULT_BAD_LENGTH);
    } else if (!put_characters(self, "", addr, length, false)) {
        st_print_fault(self, ST_FAULT_UNREADABLE);
    }
}

static void put_items(struct st_value_printer *self, struct st_rust_value first, uint64_t count,
                      unsigned depth)
{
    st_put_char(self->out, '[');
    for (uint64_t i = 0; i < count && st_print_begins_item(self, i, depth); i++) {
        st_print_value(self, first, depth + 1);
        first.addr += first.type->size;
    }
    st_put_char(self->out, ']');
}

static void put_array(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    struct st_rust_value first = {value.type->target, value.addr};
    if (!first.type || value.type->size == 0) {
        st_put(self->out, "[..]"); /* its length is not in its type */
    } else if (first.type->c_role != ST_C_CHAR) {
        put_items(self, first, value.type->count, depth);
    } else if (!put_characters(self, "", value.addr, value.type->count, true)) {
        st_print_fault(self, ST_FAULT_UNREADABLE);
    }
}

static void put_pointer(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    struct st_rust_value pointee = {value.type->target};
    uint64_t unused;
    if (!read_word(self, value, 0, &pointee.addr)) {
        return;
    }

    if (value.type->c_role != ST_C_REFERENCE || !pointee.type) {
        st_print_address(self, pointee.addr);
        if (pointee.type && pointee.type->c_role == ST_C_CHAR) {
            put_characters(self, " ", pointee.addr, UINT64_MAX, true);
        }
        return;
    }

    st_put_char(self->out, '@');
    st_print_address(self, pointee.addr);
    if (st_cached_read(&self->reader->memory, pointee.addr, 1, &unused)) {
        st_put(self->out, ": ");
        st_print_value(self, pointee, depth);
    }
}

/* `bits` has the type's size. */
static void put_number(struct st_value_printer *self, struct st_rust_type *type, uint64_t bits)
{
    for (size_t i = 0; i < st_c_load(type)->variant_count; i++) {
        if (type->variants[i].tag == bits) {
            st_put_bytes(self->out, type->variants[i].name.text, type->variants[i].name.length);
            return;
        }
    }

    if (type->c_role == ST_C_CHAR) {
        st_print_quoted(self, &(uint8_t){(uint8_t)bits}, 1, '\'');
    } else if (type->kind == ST_RUST_BOOL && bits <= 1) {
        st_put(self->out, bits ? "true" : "false");
    } else {
        st_print_integer(self, bits, type->size, type->kind == ST_RUST_SIGNED);
    }
}

static void put_bits(struct st_value_printer *self, struct st_rust_value value, unsigned first,
                     unsigned count)
{
    uint8_t bytes[2 * sizeof(uint64_t)] = {0};
    if (value.type->size == 0 || value.type->size > sizeof(uint64_t)) {
        st_print_fault(self, ST_FAULT_UNKNOWN_TYPE);
        return;
    }
    if (!st_print_reads(self, value.addr, bytes, (first + count + 7) / 8)) {
        return;
    }

    unsigned __int128 both = (unsigned __int128)bytes[8] << 64 | st_load64(bytes, false);
    uint64_t bits = (uint64_t)(both >> first) & UINT64_MAX >> (64 - count);
    bits = value.type->kind == ST_RUST_SIGNED ? (uint64_t)st_sign_extend(bits, count) : bits;
    put_number(self, value.type, bits & UINT64_MAX >> (64 - 8 * value.type->size));
}

/* x87's 80 bits and IEEE's 128 have the same exponent. The first 64 bits of precision are shown. */
static void put_wide_float(struct st_value_printer *self, struct st_rust_value value)
{
    uint8_t bytes[2 * sizeof(uint64_t)] = {0};
    bool is_x87 = value.type->c_role == ST_C_X87;
    size_t size = is_x87 ? sizeof(uint64_t) + sizeof(uint16_t) : sizeof bytes;
    if (!st_print_reads(self, value.addr, bytes, size)) {
        return;
    }

    uint16_t top = st_load16(bytes + size - sizeof top, false);
    int exponent = top & WIDE_FLOAT_SPECIAL;
    uint64_t digits = st_load64(bytes + size - sizeof top - sizeof digits, false);
    digits = is_x87 ? digits : digits >> 1 | (uint64_t)(exponent != 0) << 63;
    st_put(self->out, top == exponent ? "" : "-");
    if (exponent == WIDE_FLOAT_SPECIAL) {
        st_put(self->out, digits << 1 ? "nan" : "inf");
    } else {
        long double number = ldexpl((long double)digits, (exponent ?: 1) - WIDE_FLOAT_BIAS - 63);
        st_put_format(self->out, "%.18Lg", number);
    }
}

/* The nearest member with one of these names and of this kind, through the structs around it. */
static struct st_rust_field find_member(struct st_rust_type *type, member_names names,
                                        enum st_rust_kind kind, unsigned *steps_left)
{
    const struct st_rust_members *members = &st_c_load(type)->members;
    for (size_t i = 0; *steps_left > 0 && i < members->count; i++) {
        const struct st_rust_member *member = &members->items[i];
        bool is_named = st_slice_is(member->name, names[0]) ||
                        st_slice_is(member->name, names[1]) || st_slice_is(member->name, names[2]);
        --*steps_left;
        struct st_rust_field found = is_named && member->type->kind == kind
                                         ? (struct st_rust_field){st_c_load(member->type)}
                                         : find_member(member->type, names, kind, steps_left);
        if (found.type) {
            return (struct st_rust_field){found.type, member->offset + found.offset};
        }
    }
    return (struct st_rust_field){0};
}

static struct st_rust_field member_of(struct st_rust_value value, member_names names,
                                      enum st_rust_kind kind)
{
    unsigned steps_left = 64;
    return find_member(value.type, names, kind, &steps_left);
}

/* These print a class of the standard library, and are false if it has another layout. */

/* clang may only declare libstdc++'s, and then its content must show that it is a pointer and a
 * size. */
static bool put_declared_string(struct st_value_printer *self, struct st_rust_value value)
{
    struct st_memory_cache *memory = &self->reader->memory;
    unsigned word = value.type->index->word_size;
    uint64_t text = st_cached_peek(memory, value.addr, word);
    uint64_t length = st_cached_peek(memory, value.addr + word, word);
    uint64_t own_buffer = value.addr + 2 * (uint64_t)word;
    uint64_t end;
    return (text == own_buffer || st_cached_peek(memory, own_buffer, word) >= length) &&
           length < LONGEST_STRING && st_cached_read(memory, text + length, 1, &end) && end == 0 &&
           put_characters(self, "", text, length, false);
}

/* In libc++, the low bit tells a capacity, a size and a pointer from a size and the text itself. */
static bool put_llvm_string(struct st_value_printer *self, struct st_rust_value value)
{
    uint64_t word = value.type->index->word_size;
    struct st_rust_field text = member_of(value, (member_names){"__data_"}, ST_RUST_POINTER);
    uint64_t first;
    uint64_t length;
    uint64_t addr;
    if (!text.type || text.offset != 2 * word) {
        return false;
    }
    if (!read_word(self, value, 0, &first)) {
        return true;
    }

    if (!(first & 1)) {
        length = (uint8_t)first >> 1;
        put_sized_text(self, value.addr + 1, length < 3 * word ? length : LONGEST_STRING);
    } else if (read_word(self, value, word, &length) &&
               read_word(self, value, text.offset, &addr)) {
        put_sized_text(self, addr, length);
    }
    return true;
}

static bool put_string(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    (void)depth;
    bool is_view = st_slice_starts(value.type->name, "basic_string_view");
    member_names viewed = {"_M_str", "__data_", "__data"};
    member_names sizes = {is_view ? "_M_len" : "_M_string_length", "__size_", "__size"};
    struct st_rust_field text =
        member_of(value, is_view ? viewed : (member_names){"_M_p"}, ST_RUST_POINTER);
    struct st_rust_field size = member_of(value, sizes, ST_RUST_UNSIGNED);
    if (!text.type || !size.type) {
        return !is_view && (put_llvm_string(self, value) || put_declared_string(self, value));
    }

    uint64_t addr;
    uint64_t length;
    if (read_word(self, value, text.offset, &addr) &&
        read_word(self, value, size.offset, &length)) {
        put_sized_text(self, addr, length);
    }
    return true;
}

static bool put_vector(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    struct st_rust_field begin =
        member_of(value, (member_names){"_M_start", "__begin_"}, ST_RUST_POINTER);
    struct st_rust_field end =
        member_of(value, (member_names){"_M_finish", "__end_"}, ST_RUST_POINTER);
    if (!begin.type || !end.type || !begin.type->target || begin.type->target->size == 0) {
        return false;
    }

    struct st_rust_value first = {begin.type->target};
    uint64_t past;
    if (!read_word(self, value, begin.offset, &first.addr) ||
        !read_word(self, value, end.offset, &past)) {
        return true;
    }
    if (past < first.addr || (past - first.addr) % first.type->size != 0) {
        st_print_fault(self, ST_FAULT_BAD_LENGTH);
    } else {
        put_items(self, first, (past - first.addr) / first.type->size, depth);
    }
    return true;
}

/* A deleter of its own may be a pointer too, so only what is one pointer in size is taken. */
static bool put_smart_pointer(struct st_value_printer *self, struct st_rust_value value,
                              unsigned depth)
{
    (void)depth;
    bool is_unique = st_slice_starts(value.type->name, "unique_ptr<");
    member_names names = {is_unique ? "_M_head_impl" : "_M_ptr", "__ptr_", "__value_"};
    struct st_rust_field pointer = member_of(value, names, ST_RUST_POINTER);
    if (!pointer.type || (is_unique && value.type->size != pointer.type->size)) {
        return false;
    }

    uint64_t address;
    if (read_word(self, value, pointer.offset, &address)) {
        st_print_address(self, address);
    }
    return true;
}

static const struct {
    const char *prefix;
    bool (*put)(struct st_value_printer *self, struct st_rust_value value, unsigned depth);
} standard_classes[] = {
    {"basic_string<char,", put_string},
    {"basic_string_view<char,", put_string},
    {"vector<", put_vector},
    {"unique_ptr<", put_smart_pointer},
    {"shared_ptr<", put_smart_pointer},
};

static void put_members(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    const struct st_rust_members *members = &value.type->members;
    for (size_t i = 0; i < members->count && st_print_begins_item(self, i, depth); i++) {
        const struct st_rust_member *member = &members->items[i];
        struct st_rust_value part = {member->type, value.addr + member->offset};
        st_put_bytes(self->out, member->name.text, member->name.length);
        st_put(self->out, ": ");
        if (member->bit_count > 0) {
            put_bits(self, part, member->first_bit, member->bit_count);
        } else {
            st_print_value(self, part, depth + 1);
        }
    }
}

static void put_struct(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    for (size_t i = 0; i < ST_COUNT(standard_classes); i++) {
        if (st_slice_starts(value.type->name, standard_classes[i].prefix) &&
            standard_classes[i].put(self, value, depth)) {
            return;
        }
    }

    struct st_slice name = st_rust_base_name(value.type->name);
    st_put_bytes(self->out, name.text, name.length);
    st_put(self->out, name.length > 0 ? " " : "");
    if (value.type->c_role == ST_C_INCOMPLETE) {
        st_put(self->out, "{ .. }");
    } else if (value.type->members.count == 0) {
        st_put(self->out, "{}");
    } else {
        st_put(self->out, "{ ");
        put_members(self, value, depth);
        st_put(self->out, " }");
    }
}

void st_print_c_value(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    struct st_rust_type *type = st_c_load(value.type);
    if (type->kind == ST_RUST_POINTER) {
        put_pointer(self, value, depth);
    } else if (type->kind == ST_RUST_ARRAY) {
        put_array(self, value, depth);
    } else if (type->kind == ST_RUST_STRUCT) {
        put_struct(self, value, depth);
    } else if (type->kind == ST_RUST_FLOAT && type->size > sizeof(double)) {
        put_wide_float(self, value);
    } else if (type->c_role != ST_C_PLAIN || type->kind == ST_RUST_BOOL) {
        put_bits(self, value, 0, 8 * (unsigned)st_min(type->size, sizeof(uint64_t)));
    } else {
        st_print_scalar(self, value);
    }
}
