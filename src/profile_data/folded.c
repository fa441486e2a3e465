/* Folded stacks, as flamegraph.pl, inferno and speedscope read them. */
#include "io/escape.h"
#include "profile_data/call_tree.h"
#include "profile_data/writing.h"

/* The format has no escapes, so a semicolon, as in Rust's [u8; 4], becomes a colon. */
static void spell(struct st_buffer *out, const struct st_shown_frame *frame)
{
    st_put_printable(out, frame->name);
    ST_VEC_EACH (character, &out->bytes) {
        if (*character == ';') {
            *character = ':';
        }
    }
    st_put(out, frame->is_inlined ? "_[i]" : "");
    st_put(out, frame->is_kernel ? "_[k]" : "");
}

static bool write_lines(const struct st_call_tree *tree, int fd, struct st_error *err)
{
    struct st_buffer out = {0};
    struct st_buffer path = {0};
    st_u64s starts = {0}; /* by depth: where a label begins in the path */
    bool ok = st_vec_push(&starts, 0) || st_fail_memory(err);

    for (size_t i = 0; ok && i < tree->calls.count; i++) {
        const struct st_tree_call *call = &tree->calls.items[i];
        struct st_slice label = st_label_text(&tree->labels, call->label);
        starts.count = call->depth + 1;
        path.bytes.count = *st_vec_last(&starts);
        st_put(&path, call->depth ? ";" : "");
        st_put_bytes(&path, label.text, label.length);
        ok = (!path.failed && st_vec_push(&starts, path.bytes.count)) || st_fail_memory(err);

        if (ok && call->self) {
            st_put_bytes(&out, path.bytes.items, path.bytes.count);
            st_put_char(&out, ' ');
            st_put_decimal(&out, call->self);
            st_put_char(&out, '\n');
            ok = st_spill(&out, fd, err);
        }
    }

    ok = ok && st_buffer_flush(&out, fd, err);
    st_buffer_free(&out);
    st_buffer_free(&path);
    st_vec_free(&starts);
    return ok;
}

bool st_profile_write_folded(const struct st_profile *profile, int fd, struct st_error *err)
{
    struct st_call_tree tree;
    bool ok = st_call_tree_build(&tree, profile, spell) ? write_lines(&tree, fd, err)
                                                        : st_fail_memory(err);
    st_call_tree_free(&tree);
    return ok;
}
