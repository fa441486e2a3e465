#include "rust/format.h"

#include <stdio.h>

#include "base/scan.h"
#include "rust/names.h"
#include "rust/printer.h"

#define DEEPEST 3
#define MOST_SHOWN 8 /* items or fields */
#define LONGEST 160  /* bytes; what has begun by then is still ended */
#define MOST_STEPS 256

static void put_slice(struct st_value_printer *self, struct st_slice text)
{
    st_put_bytes(self->out, text.text, text.length);
}

void st_print_fault(struct st_value_printer *self, enum st_fault fault)
{
    st_put(self->out, fault == ST_FAULT_FREED           ? "<freed>"
                      : fault == ST_FAULT_UNKNOWN_TYPE  ? ".."
                      : fault == ST_FAULT_UNREADABLE    ? ST_UNREADABLE_TEXT
                      : fault == ST_FAULT_OPTIMIZED_OUT ? ST_OPTIMIZED_OUT_TEXT
                                                        : "<invalid>");
}

bool st_print_reads(struct st_value_printer *self, uint64_t addr, void *to, size_t size)
{
    enum st_fault fault = ST_FAULT_NONE;
    if (st_value_gap_size(self->reader, addr, size)) {
        fault = ST_FAULT_OPTIMIZED_OUT;
    } else if (st_memory_cache_read(&self->reader->memory, addr, to, size) != ST_MEMORY_READ) {
        fault = ST_FAULT_UNREADABLE;
    }

    if (fault) {
        st_print_fault(self, fault);
    }
    return !fault;
}

void st_print_address(struct st_value_printer *self, uint64_t address)
{
    if (address - ST_SCRATCH_ADDR < self->reader->memory.scratch.count) {
        st_put(self->out, "<synthetic pointer>");
    } else {
        st_put_address(self->out, address);
    }
}

/* Bytes that are no UTF-8 are left for the views, which escape all input. */
void st_print_quoted(struct st_value_printer *self, const uint8_t *bytes, size_t size, char quote)
{
    static const char plain[] = "\n\r\t\\";
    st_put_char(self->out, quote);
    for (size_t i = 0; i < size; i++) {
        const char *special = memchr(plain, bytes[i], sizeof plain - 1);
        if (special || bytes[i] == (uint8_t)quote) {
            st_put_format(self->out, "\\%c", special ? "nrt\\"[special - plain] : quote);
        } else if (bytes[i] < ' ' || bytes[i] == 0x7f) {
            st_put_format(self->out, self->is_c ? "\\x%02x" : "\\u{%x}", bytes[i]);
        } else {
            st_put_char(self->out, (char)bytes[i]);
        }
    }
    st_put_char(self->out, quote);
}

static void put_float(struct st_value_printer *self, uint64_t bits, uint64_t size)
{
    double wide;
    float narrow;
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &(uint32_t){(uint32_t)bits}, sizeof narrow);

    char text[32];
    for (int digits = 6; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, size == 4 ? narrow : wide);
        if (size == 4 ? strtof(text, NULL) == narrow : strtod(text, NULL) == wide) {
            break;
        }
    }
    st_put(self->out, text);
    st_put(self->out, strpbrk(text, ".en") ? "" : ".0");
}

void st_print_integer(struct st_value_printer *self, unsigned __int128 number, uint64_t size,
                      bool is_signed)
{
    if (is_signed && (number >> (8 * size - 1) & 1)) {
        st_put_char(self->out, '-');
        number = (0 - number) << (128 - 8 * size) >> (128 - 8 * size);
    }
    char digits[40];
    size_t at = sizeof digits;
    do {
        digits[--at] = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    st_put_bytes(self->out, digits + at, sizeof digits - at);
}

void st_print_scalar(struct st_value_printer *self, struct st_rust_value value)
{
    uint8_t bytes[16] = {0};
    uint64_t size = value.type->size;
    enum st_rust_kind kind = value.type->kind;
    if (size > sizeof bytes) {
        st_print_fault(self, ST_FAULT_UNKNOWN_TYPE);
        return;
    }
    if (!st_print_reads(self, value.addr, bytes, size)) {
        return;
    }

    uint64_t low = st_load64(bytes, false);
    if (kind == ST_RUST_SIGNED || kind == ST_RUST_UNSIGNED) {
        st_print_integer(self, (unsigned __int128)st_load64(bytes + 8, false) << 64 | low, size,
                         kind == ST_RUST_SIGNED);
    } else if (kind == ST_RUST_BOOL && low <= 1) {
        st_put(self->out, low ? "true" : "false");
    } else if (kind == ST_RUST_CHAR && low <= ST_LAST_CHARACTER) {
        st_print_quoted(self, bytes, st_encode_utf8(bytes, (uint32_t)low), '\'');
    } else if (kind == ST_RUST_FLOAT && (size == 4 || size == 8)) {
        put_float(self, low, size);
    } else {
        st_put_address(self->out, low);
    }
}

/* Leaves up to `most` parts on top of self->parts. False if it has put a fault instead. */
static bool take_parts(struct st_value_printer *self, struct st_rust_value value, size_t most)
{
    size_t first = self->parts.count;
    struct st_parts_request request = {ST_REACHES_ALL, most, &self->parts};
    enum st_fault fault = st_value_parts(self->reader, value, &request);
    if (fault) {
        self->parts.count = first;
        st_print_fault(self, fault);
    }
    return !fault;
}

static void put_text(struct st_value_printer *self, struct st_rust_value value)
{
    size_t first = self->parts.count;
    if (!take_parts(self, value, ST_LONGEST_PRINTED_TEXT + 1)) {
        return;
    }
    uint8_t bytes[ST_LONGEST_PRINTED_TEXT + 1] = {0};
    size_t size = st_min(self->parts.count - first, sizeof bytes);
    bool is_cut = size > ST_LONGEST_PRINTED_TEXT;
    if (size > 0) {
        st_memory_cache_read(&self->reader->memory, self->parts.items[first].addr, bytes, size);
    }
    for (size -= is_cut; is_cut && size > 0 && (bytes[size] & 0xc0) == 0x80;) {
        size--;
    }
    st_print_quoted(self, bytes, size, '"');
    st_put(self->out, is_cut ? ".." : "");
    self->parts.count = first;
}

bool st_print_begins_item(struct st_value_printer *self, size_t index, unsigned depth)
{
    bool is_shown = index < MOST_SHOWN && depth < DEEPEST && self->out->bytes.count < self->end;
    st_put(self->out, index > 0 ? ", " : "");
    st_put(self->out, is_shown ? "" : "..");
    return is_shown;
}

static void put_items(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    size_t first = self->parts.count;
    if (!take_parts(self, value, MOST_SHOWN + 1)) {
        return;
    }
    st_put_char(self->out, '[');
    for (size_t i = 0; first + i < self->parts.count && st_print_begins_item(self, i, depth); i++) {
        st_print_value(self, self->parts.items[first + i], depth + 1);
    }
    st_put_char(self->out, ']');
    self->parts.count = first;
}

static void put_pointee(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    size_t first = self->parts.count;
    if (take_parts(self, value, 1)) {
        if (self->parts.count > first) {
            st_print_value(self, self->parts.items[first], depth);
        } else {
            st_put(self->out, "..");
        }
    }
    self->parts.count = first;
}

static void put_raw_pointer(struct st_value_printer *self, struct st_rust_value value)
{
    uint8_t bytes[sizeof(uint64_t)] = {0};
    if (st_print_reads(self, value.addr, bytes, value.type->index->word_size)) {
        st_print_address(self, st_load64(bytes, false));
    }
}

static void put_fields(struct st_value_printer *self, struct st_slice name,
                       const struct st_rust_members *members, uint64_t addr, unsigned depth)
{
    bool is_tuple = st_slice_starts(name, "(");
    bool has_names = members->count > 0 && !st_slice_starts(members->items->name, "__");
    put_slice(self, is_tuple ? st_slice_of("") : st_rust_base_name(name));
    if (members->count == 0 && !is_tuple) {
        return;
    }

    st_put(self->out, has_names ? " { " : "(");
    for (size_t i = 0; i < members->count && st_print_begins_item(self, i, depth); i++) {
        const struct st_rust_member *member = &members->items[i];
        if (has_names) {
            put_slice(self, member->name);
            st_put(self->out, ": ");
        }
        st_print_value(self, (struct st_rust_value){member->type, addr + member->offset},
                       depth + 1);
    }
    st_put(self->out, has_names ? " }" : ")");
}

static void put_variant(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    const struct st_rust_variant *variant;
    enum st_fault fault = st_value_variant(self->reader, value, &variant);
    if (fault) {
        st_print_fault(self, fault);
    } else {
        put_fields(self, variant->name, &variant->members, value.addr, depth);
    }
}

/* For these, the one field says it all. */
static bool only_wraps(const struct st_rust_type *type)
{
    static const char *const prefixes[] = {"Pin<",   "Cell<",         "UnsafeCell<", "NonNull<",
                                           "Atomic", "ManuallyDrop<", "Nanoseconds", "Align"};
    for (size_t i = 0; type->members.count == 1 && i < ST_COUNT(prefixes); i++) {
        if (st_slice_starts(type->name, prefixes[i])) {
            return true;
        }
    }
    return false;
}

static void put_struct(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    const struct st_rust_type *type = value.type;
    const struct st_rust_member *first = type->members.items;
    struct st_rust_field table = {0};
    if (st_slice_starts(type->name, "HashMap<") || st_slice_starts(type->name, "HashSet<")) {
        table = st_rust_find(value.type, "table");
    }

    if (type->role == ST_RUST_STRING && type->members.count == 1) {
        put_text(self, (struct st_rust_value){first->type, value.addr + first->offset});
    } else if (type->role == ST_RUST_COUNTED) {
        put_pointee(self, value, depth);
    } else if (type->role >= ST_RUST_VEC) {
        put_items(self, value, depth);
    } else if (table.type) {
        st_print_value(self, (struct st_rust_value){table.type, value.addr + table.offset}, depth);
    } else if (only_wraps(type)) {
        st_print_value(self, (struct st_rust_value){first->type, value.addr + first->offset},
                       depth);
    } else {
        put_fields(self, type->name, &type->members, value.addr, depth);
    }
}

void st_print_value(struct st_value_printer *self, struct st_rust_value value, unsigned depth)
{
    struct st_rust_type *type = value.type;
    bool is_gap =
        type->size > 0 && st_value_gap_size(self->reader, value.addr, type->size) == type->size;
    if (is_gap) {
        st_print_fault(self, ST_FAULT_OPTIMIZED_OUT);
    } else if (++self->steps > MOST_STEPS || type->kind == ST_RUST_OPAQUE) {
        st_put(self->out, "..");
    } else if (self->is_c) {
        st_print_c_value(self, value, depth);
    } else if (type->kind == ST_RUST_COROUTINE) {
        st_put(self->out, "async ");
        st_put(self->out, st_rust_type_label(type));
    } else if (type->kind <= ST_RUST_CHAR) {
        st_print_scalar(self, value);
    } else if (type->kind <= ST_RUST_DYN && type->access == ST_RUST_RAW) {
        put_raw_pointer(self, value);
    } else if (type->kind == ST_RUST_POINTER || type->kind == ST_RUST_DYN) {
        put_pointee(self, value, depth);
    } else if (type->kind == ST_RUST_SLICE &&
               (st_slice_is(type->name, "&str") ||
                st_slice_starts(type->name, "alloc::boxed::Box<str,"))) {
        put_text(self, value);
    } else if (type->kind == ST_RUST_SLICE || type->kind == ST_RUST_ARRAY) {
        put_items(self, value, depth);
    } else if (type->kind == ST_RUST_STRUCT) {
        put_struct(self, value, depth);
    } else {
        put_variant(self, value, depth);
    }
}

void st_put_rust_value(struct st_buffer *out, struct st_value_reader *reader,
                       struct st_rust_value value)
{
    struct st_value_printer self = {
        .out = out,
        .reader = reader,
        .end = out->bytes.count + LONGEST,
        .is_c = value.type->index->is_for_c,
    };
    st_print_value(&self, value, 0);
    st_vec_free(&self.parts);
}
