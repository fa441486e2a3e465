#include "print/normalized.h"

#include "base/scan.h"
#include "formats/elf/notes.h"
#include "io/json.h"
#include "module/reason.h"

#define VERSION "1" /* on each line, because streams are split and joined */
#define LONGEST_QUOTE 40

void st_put_normalized_text(struct st_buffer *out, uint64_t address,
                            const struct symtrail_normalized *normalized)
{
    st_put(out, normalized->build_id ? normalized->build_id : "-");
    if (normalized->reason) {
        st_put(out, " -");
    } else {
        st_put_char(out, ' ');
        st_put_address(out, normalized->file_offset);
    }
    st_put(out, " version=" VERSION " address=");
    st_put_address(out, address);
    if (normalized->reason) {
        st_put(out, " reason=");
        st_put(out, st_reason_key(normalized->reason));
    } else {
        st_put(out, " elf_address=");
        st_put_address(out, normalized->elf_address);
    }
    if (normalized->code_checksum) {
        st_put(out, " code_checksum=");
        st_put_address(out, normalized->code_checksum);
    }
    if (normalized->symbol) {
        st_put(out, " symbol=");
        st_put_json_string(out, st_slice_of(normalized->symbol));
        st_put(out, " offset=");
        st_put_decimal(out, normalized->offset);
    }
    if (normalized->module) {
        st_put(out, " module=");
        st_put_json_string(out, st_slice_of(normalized->module));
    }
    st_put_char(out, '\n');
}

void st_put_normalized_json(struct st_buffer *out, uint64_t address,
                            const struct symtrail_normalized *normalized)
{
    struct st_json json = st_json_into(out);
    st_json_object(&json, NULL);
    st_put(st_json_value(&json, "version"), VERSION);
    st_json_address(&json, "address", address);
    st_json_string(&json, "module", normalized->module);
    st_json_string(&json, "build_id", normalized->build_id);
    if (normalized->symbol) {
        st_json_string(&json, "symbol", normalized->symbol);
        st_json_number(&json, "offset", normalized->offset);
    }
    if (normalized->reason) {
        st_json_null(&json, "file_offset");
        st_json_null(&json, "elf_address");
        st_json_string(&json, "reason", st_reason_key(normalized->reason));
    } else {
        st_json_address(&json, "file_offset", normalized->file_offset);
        st_json_address(&json, "elf_address", normalized->elf_address);
    }
    if (normalized->code_checksum) {
        st_json_address(&json, "code_checksum", normalized->code_checksum);
    }
    st_json_end_object(&json);
    st_json_end_line(&json);
}

static void skip_filler(struct st_slice *in)
{
    do {
        st_scan_blanks(in);
    } while (st_scan_literal(in, ",") || st_scan_literal(in, "\xef\xbb\xbf") ||
             st_scan_literal(in, "\xc2\xa0") || st_scan_literal(in, "\x1a") || st_scan_colour(in));
}

bool st_is_normalized_filler(struct st_slice line)
{
    skip_filler(&line);
    return line.length == 0 || line.text[0] == '#';
}

struct record_parser {
    struct st_slice in;
    char *room; /* for unescaped strings, which together are no longer than the line */
    struct st_normalized_record *record;
    bool has_address;
    bool has_file_offset;
    struct st_error *err;
};

static bool take_code_unit(struct st_slice *in, uint64_t *unit)
{
    struct st_slice digits = {in->text, st_min(in->length, 4)};
    bool ok = digits.length == 4 && st_scan_hex(&digits, unit) && digits.length == 0;
    st_scan_drop(in, ok ? 4 : 0);
    return ok;
}

/* What follows a backslash in a JSON string (RFC 8259, section 7). */
static bool take_escape(struct record_parser *parser)
{
    static const char names[] = "\"\\/bfnrt";
    static const char values[] = "\"\\/\b\f\n\r\t";
    struct st_slice *in = &parser->in;
    const char *name = in->length > 0 ? memchr(names, in->text[0], sizeof names - 1) : NULL;
    if (name) {
        *parser->room++ = values[name - names];
        st_scan_drop(in, 1);
        return true;
    }

    uint64_t unit;
    uint64_t low;
    if (!st_scan_literal(in, "u") || !take_code_unit(in, &unit)) {
        return false;
    }
    if (unit >> 10 == 0xd800 >> 10 && st_scan_literal(in, "\\u") && take_code_unit(in, &low)) {
        unit = 0x10000 + ((unit & 0x3ff) << 10 | (low & 0x3ff));
    }
    parser->room += st_encode_utf8((uint8_t *)parser->room, (uint32_t)unit);
    return true;
}

/* A quoted string, or a bare word. `-` and null have no text. */
static bool take_value(struct record_parser *parser, struct st_slice *value)
{
    struct st_slice *in = &parser->in;
    skip_filler(in);
    if (!st_scan_literal(in, "\"")) {
        *value = (struct st_slice){in->text, 0};
        while (value->length < in->length && (uint8_t)in->text[value->length] > ' ' &&
               !strchr(",=}\xc2", in->text[value->length])) {
            value->length++;
        }
        st_scan_drop(in, value->length);
        bool has_word = value->length > 0;
        if (st_slice_is(*value, "-") || st_slice_is(*value, "null")) {
            *value = (struct st_slice){0};
        }
        return has_word ||
               st_fail(parser->err,
                       "a value is missing; a line is BUILD_ID FILE_OFFSET [KEY=VALUE...]");
    }

    value->text = parser->room;
    while (in->length > 0 && in->text[0] != '"') {
        *parser->room = in->text[0];
        st_scan_drop(in, 1);
        if (*parser->room != '\\') {
            parser->room++;
        } else if (!take_escape(parser)) {
            return st_fail(parser->err, "a string has an unknown escape");
        }
    }
    value->length = (size_t)(parser->room - value->text);
    return st_scan_literal(in, "\"") || st_fail(parser->err, "a string has no closing quote");
}

/* Keys that a later release may add are passed over. */
static bool set_field(struct record_parser *parser, struct st_slice key, struct st_slice value)
{
    struct st_normalized_record *record = parser->record;
    struct st_slice rest = value;
    bool ok = true;
    if (!value.text) {
        return true;
    }
    if (st_slice_is(key, "version")) {
        return st_slice_is(value, VERSION) ||
               st_fail(parser->err, "a line of version %.*s; this symtrail reads version " VERSION,
                       (int)st_min(value.length, LONGEST_QUOTE), value.text);
    }
    if (st_slice_is(key, "build_id")) {
        ok = st_build_id_parse(&record->id, value);
    } else if (st_slice_is(key, "file_offset")) {
        ok = parser->has_file_offset = st_scan_hex(&rest, &record->file_offset) && !rest.length;
    } else if (st_slice_is(key, "address")) {
        ok = parser->has_address = st_scan_hex(&rest, &record->address) && !rest.length;
    } else if (st_slice_is(key, "elf_address")) {
        ok = record->has_elf_addr = st_scan_hex(&rest, &record->elf_addr) && !rest.length;
    } else if (st_slice_is(key, "code_checksum")) {
        uint64_t checksum = 0;
        ok = st_scan_hex(&rest, &checksum) && !rest.length && checksum <= UINT32_MAX;
        record->code_checksum = (uint32_t)checksum;
    } else if (st_slice_is(key, "offset")) {
        ok = st_scan_decimal(&rest, &record->offset) && !rest.length;
    } else if (st_slice_is(key, "reason")) {
        ok = st_reason_by_key(value, &record->reason);
    } else if (st_slice_is(key, "module")) {
        record->module = value;
    } else if (st_slice_is(key, "symbol")) {
        record->symbol = value;
    }
    return ok ||
           st_fail(parser->err, "'%.*s' is not a valid %.*s",
                   (int)st_min(value.length, LONGEST_QUOTE), value.text, (int)key.length, key.text);
}

static bool take_field(struct record_parser *parser, struct st_slice key)
{
    struct st_slice value;
    return take_value(parser, &value) && set_field(parser, key, value);
}

static bool take_fields(struct record_parser *parser)
{
    struct st_slice *in = &parser->in;
    skip_filler(in);
    bool is_json = st_scan_literal(in, "{");
    if (!is_json && !(take_field(parser, st_slice_of("build_id")) &&
                      take_field(parser, st_slice_of("file_offset")))) {
        return false;
    }

    for (skip_filler(in); in->length > 0 && in->text[0] != (is_json ? '}' : '#'); skip_filler(in)) {
        struct st_slice key;
        if (!take_value(parser, &key)) {
            return false;
        }
        st_scan_blanks(in);
        if (!st_scan_literal(in, is_json ? ":" : "=")) {
            return st_fail(parser->err, "'%.*s' has no value",
                           (int)st_min(key.length, LONGEST_QUOTE), key.text ? key.text : "");
        }
        if (!take_field(parser, key)) {
            return false;
        }
    }
    return !is_json || (st_scan_literal(in, "}") && st_is_normalized_filler(*in)) ||
           st_fail(parser->err, "a line must hold one whole JSON object");
}

bool st_parse_normalized(struct st_slice line, struct st_buffer *room,
                         struct st_normalized_record *record, struct st_error *err)
{
    *record = (struct st_normalized_record){0};
    struct record_parser parser = {line, st_buffer_room(room, line.length), record, .err = err};
    if (!parser.room) {
        return st_fail_memory(err);
    }
    if (!take_fields(&parser)) {
        return false;
    }

    record->address = parser.has_address ? record->address : record->file_offset;
    if (!record->reason && !parser.has_file_offset && !record->has_elf_addr) {
        return st_fail(err, "it has no file offset");
    }
    return record->reason || record->id.size > 0 || record->module.length > 0 ||
           st_fail(err, "it has neither a build id nor a module");
}
