#include "async/tracing/names.h"

#include "base/scan.h"
#include "symbolize/demangle.h"

/* Takes one part of a path, with its generic arguments, and the "::" after it. */
static struct st_slice scan_part(struct st_slice *path)
{
    size_t length = 0;
    for (size_t depth = 0; length < path->length; length++) {
        char next = path->text[length];
        if (next == ':' && depth == 0) {
            break;
        }
        bool is_arrow = length > 0 && path->text[length - 1] == '-';
        depth += (size_t)(next == '<') - (next == '>' && depth > 0 && !is_arrow);
    }
    struct st_slice part = {path->text, length};
    st_scan_drop(path, length);
    if (!st_scan_literal(path, "::")) {
        st_scan_literal(path, ":");
    }
    return part;
}

/* Of "<T as Trait>" and "<impl Trait for T>", the T. */
static struct st_slice self_type(struct st_slice part)
{
    st_scan_drop(&part, 1);
    part.length -= part.length > 0;
    const char *separator = st_scan_literal(&part, "impl ") ? " for " : " as ";
    for (size_t at = 0, depth = 0; at < part.length; at++) {
        struct st_slice rest = {part.text + at, part.length - at};
        depth += (size_t)(part.text[at] == '<') - (part.text[at] == '>' && depth > 0);
        if (depth == 0 && st_scan_literal(&rest, separator)) {
            return separator[1] == 'f' ? rest : (struct st_slice){part.text, at};
        }
    }
    return part;
}

static void put_part(struct st_buffer *out, size_t start, struct st_slice part)
{
    part = st_scan_until(&part, '<');
    if (part.length == 0 || st_slice_starts(part, "{async_fn")) {
        return;
    }
    st_put(out, out->bytes.count > start ? "::" : "");
    const char *suffix = part.text[0] == '{' ? memmem(part.text, part.length, "_env#", 5) : NULL;
    size_t before = suffix ? (size_t)(suffix - part.text) : part.length;
    st_put_bytes(out, part.text, before);
    st_scan_drop(&part, before + (suffix ? strlen("_env") : 0));
    st_put_bytes(out, part.text, part.length);
}

static void put_parts(struct st_buffer *out, size_t start, struct st_slice path)
{
    while (path.length > 0) {
        put_part(out, start, scan_part(&path));
    }
}

static bool is_arguments(struct st_slice part, size_t index)
{
    return index > 0 && st_slice_starts(part, "<") && !st_slice_starts(part, "<impl ");
}

/* Appends the symbol's path without its last `omitted` parts. */
static bool put_owner(struct st_buffer *out, struct st_slice symbol, size_t omitted)
{
    struct st_demangling how = st_demangling_default();
    struct st_buffer whole = {0};
    size_t start = out->bytes.count;
    size_t count = 0;
    st_demangle(&how, symbol, &whole);
    for (struct st_slice rest = st_buffer_slice(&whole); rest.length > 0;) {
        count += !is_arguments(scan_part(&rest), count);
    }

    struct st_slice rest = st_buffer_slice(&whole);
    for (size_t index = 0; index + omitted < count;) {
        struct st_slice part = scan_part(&rest);
        if (is_arguments(part, index)) {
            continue;
        }
        if (st_slice_starts(part, "<")) {
            out->bytes.count = start;
            put_parts(out, start, self_type(part));
        } else {
            put_part(out, start, part);
        }
        index++;
    }
    out->failed |= whole.failed;
    st_buffer_free(&whole);
    return out->bytes.count > start;
}

void st_put_rust_name(struct st_buffer *out, struct st_slice path, struct st_slice symbol)
{
    size_t start = out->bytes.count;
    struct st_slice tail = {0};
    size_t tail_count = 0;
    for (struct st_slice rest = path; rest.length > 0; tail_count++) {
        if (st_slice_starts(scan_part(&rest), "{impl#")) {
            tail = rest;
            tail_count = SIZE_MAX;
        }
    }
    put_parts(out, start, tail.length > 0 && put_owner(out, symbol, tail_count) ? tail : path);
}

bool st_is_library_file(const char *file)
{
    static const char *const places[] = {"/registry/src/", "/git/checkouts/", "/rustc/",
                                         "/rust/deps/",    "/rustlib/src/",   "/vendor/"};
    for (size_t i = 0; file && i < ST_COUNT(places); i++) {
        if (strstr(file, places[i])) {
            return true;
        }
    }
    return !file;
}

bool st_fail_without_types(const char *path, struct st_error *err)
{
    return st_fail_as(err, ENODATA,
                      "%s has no full Rust debug data; build it with `debug = true` and no `strip` "
                      "under [profile.release] in Cargo.toml",
                      path);
}
