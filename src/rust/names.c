#include "rust/names.h"

#include <ctype.h>

#include "base/scan.h"
#include "demangle/demangle.h"
#include "rust/search.h"

#define FUTURE "core::future::future::Future"

static bool is_in_word(char character)
{
    return isalnum((uint8_t)character) || character == '_' || (character & 0x80);
}

struct st_slice st_rust_base_name(struct st_slice name)
{
    const char *end = name.length ? memchr(name.text, '<', name.length) : NULL;
    return end ? (struct st_slice){name.text, (size_t)(end - name.text)} : name;
}

bool st_rust_mentions(struct st_slice name, const char *word)
{
    return name.length > 0 && memmem(name.text, name.length, word, strlen(word));
}

struct st_slice st_rust_name_argument(struct st_slice name, const char *prefix)
{
    bool is_found = st_slice_ends(name, ">") && st_scan_literal(&name, prefix);
    return is_found ? (struct st_slice){name.text, name.length - 1} : (struct st_slice){0};
}

struct st_slice st_rust_dropped_name(struct st_slice function)
{
    struct st_slice type = st_rust_name_argument(function, "drop_in_place<");
    return type.length > 0 ? type : st_rust_name_argument(function, "drop_glue<");
}

void st_rust_put_state_name(struct st_buffer *out, struct st_slice body)
{
    const char *number = memchr(body.text, '#', body.length);
    size_t head = number ? (size_t)(number - body.text) : body.length;
    st_put_bytes(out, body.text, head);
    st_put(out, "_env");
    st_put_bytes(out, body.text + head, body.length - head);
}

/* A bracket opens generic arguments after a name, and in "f::<T>"; otherwise an impl. */
void st_rust_put_plain(struct st_buffer *out, struct st_slice name)
{
    size_t depth = 0;
    for (size_t i = 0; i < name.length; i++) {
        struct st_slice rest = {name.text + i, name.length - i};
        if (depth > 0) {
            depth += name.text[i] == '<';
            depth -= name.text[i] == '>' && name.text[i - 1] != '-';
        } else if (name.text[i] == '<' && i > 0 && is_in_word(name.text[i - 1])) {
            depth = 1;
        } else if (st_slice_starts(rest, "::<") && !st_slice_starts(rest, "::<impl ")) {
            depth = 1;
            i += 2;
        } else {
            st_put_char(out, name.text[i]);
        }
    }
}

void st_rust_put_short(struct st_buffer *out, struct st_slice name)
{
    size_t path_start = out->bytes.count;
    while (name.length > 0) {
        if (st_scan_literal(&name, "::")) {
            out->bytes.count = path_start;
        } else if (!st_scan_literal(&name, ", alloc::alloc::Global")) {
            st_put_char(out, name.text[0]);
            path_start = strchr("<>()[],&* =", name.text[0]) ? out->bytes.count : path_start;
            st_scan_drop(&name, 1);
        }
    }
}

bool st_rust_put_demangled(struct st_rust_index *index, struct st_slice symbol,
                           struct st_buffer *out)
{
    struct st_demangling how = st_demangling_default();
    st_buffer_clear(&index->demangled);
    if (!st_demangle(&how, symbol, &index->demangled)) {
        return false;
    }
    st_rust_put_plain(out, st_buffer_slice(&index->demangled));
    return true;
}

static bool put_symbol(struct st_rust_index *index, const struct st_die *function,
                       struct st_buffer *out)
{
    struct st_die owner;
    struct st_value value = st_die_inherited(function, DW_AT_linkage_name, &owner);
    return st_rust_put_demangled(index, st_unit_string(owner.unit, &value), out);
}

uint64_t st_rust_polled_name(struct st_rust_index *index, const struct st_die *function)
{
    st_buffer_clear(&index->text);
    const char *name =
        put_symbol(index, function, &index->text) ? st_buffer_string(&index->text) : 0;
    if (!name) {
        return 0;
    }

    /* An impl that is not in its type's module is written the second way. */
    const char *end = strstr(name, " as " FUTURE ">::poll");
    const char *start = name + 1;
    if (!end && (start = strstr(name, "<impl " FUTURE " for "))) {
        start += strlen("<impl " FUTURE " for ");
        end = strstr(start, ">::poll");
    }
    return end && end > start ? st_rust_path_of((struct st_slice){start, (size_t)(end - start)})
                              : 0;
}

/* It recurses as deep as the CU scan lets namespaces nest. */
void st_rust_put_namespaces(struct st_buffer *out, const struct st_rust_namespace *space)
{
    if (space) {
        st_rust_put_namespaces(out, st_rust_parent(space));
        st_put_bytes(out, space->name.text, space->name.length);
        st_put(out, "::");
    }
}

/* DWARF has only a number for an impl, but the symbol of any function below it has its type. */
static bool put_impl(struct st_rust_index *index, uint64_t path, struct st_buffer *out)
{
    struct st_die function;
    st_die_ref ref = st_map_get(&index->impls, path);
    if (!ref || !st_rust_die(index, ref, &function) || !put_symbol(index, &function, out)) {
        return false;
    }

    const struct st_rust_namespace *space = st_rust_namespace_of(index, ref);
    for (;; space = st_rust_parent(space)) {
        const char *colon = memrchr(out->bytes.items, ':', out->bytes.count);
        out->bytes.count =
            colon && colon > out->bytes.items ? (size_t)(colon - 1 - out->bytes.items) : 0;
        if (!space || space->path == path || !st_rust_parent(space)) {
            break;
        }
    }

    /* The newer mangling writes "<Type>" for an impl of no trait. */
    char *text = out->bytes.items;
    if (out->bytes.count > 2 && text[0] == '<' && !memchr(text, ' ', out->bytes.count)) {
        out->bytes.count -= 2;
        memmove(text, text + 1, out->bytes.count);
    }
    return out->bytes.count > 0;
}

/*
 * embassy's macros put the body of `NAME` in __NAME_task::__NAME_task_inner_function, or before
 * 0.8 in __NAME_task itself.
 */
static void unwrap_task(struct st_rust_index *index, const struct st_rust_namespace **space,
                        struct st_slice *name)
{
    bool is_inner = st_slice_ends(*name, "_task_inner_function");
    size_t suffix = strlen(is_inner ? "_task_inner_function" : "_task");
    if (!st_slice_starts(*name, "__") || !(is_inner || st_slice_ends(*name, "_task")) ||
        name->length <= suffix + 2 || !st_rust_parent(*space) ||
        !st_rust_has_namespace(index, st_rust_path_of(st_slice_of("embassy_executor::raw")))) {
        return;
    }
    *name = (struct st_slice){name->text + 2, name->length - 2 - suffix};
    st_scan_literal(name, "__embassy_");
    *space = is_inner ? st_rust_parent(*space) : *space;
}

static void put_label(struct st_rust_index *index, const struct st_rust_namespace *space,
                      struct st_buffer *out)
{
    struct st_slice name = space->name;
    if (st_slice_starts(name, "{impl#") && put_impl(index, space->path, out)) {
        return;
    }
    st_buffer_clear(out);
    unwrap_task(index, &space, &name);
    if (st_rust_parent(space)) {
        put_label(index, st_rust_parent(space), out);
    }
    if (!st_slice_starts(name, "{async_fn#")) {
        st_put(out, out->bytes.count ? "::" : "");
        st_put_bytes(out, name.text, name.length);
    }
}

const char *st_rust_label(struct st_rust_index *index, st_die_ref ref, struct st_slice name)
{
    struct st_buffer *out = &index->text;
    const struct st_rust_namespace *space = st_rust_namespace_of(index, ref);
    st_buffer_clear(out);
    if (!space) {
        st_rust_put_short(out, name);
        return st_rust_string(index, out);
    }

    put_label(index, space, out);
    name = st_rust_base_name(name);
    if (!st_slice_starts(name, "{async_fn_env#")) {
        const char *env = name.length ? memmem(name.text, name.length, "_env#", 5) : NULL;
        size_t head = env ? (size_t)(env - name.text) : name.length;
        st_put(out, "::");
        st_put_bytes(out, name.text, head);
        st_put_bytes(out, env ? env + 4 : "", env ? name.length - head - 4 : 0);
    }
    return st_rust_string(index, out);
}
