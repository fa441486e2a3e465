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

bool st_profile_write_folded(const struct st_profile *profile, int fd, struct st_error *err)
{
    ST_CLEANUP(st_call_tree_free) struct st_call_tree tree;
    ST_CLEANUP(st_buffer_free) struct st_buffer out = {0};
    ST_CLEANUP(st_buffer_free) struct st_buffer path = {0};
    ST_AUTO_FREE st_u64s starts = {0}; /* by depth: where a label begins in the path */
    st_call_tree_build(&tree, profile, spell);
    st_vec_add(&starts, 0);

    ST_VEC_EACH (call, &tree.calls) {
        struct st_slice label = st_label_text(&tree.labels, call->label);
        starts.count = call->depth + 1;
        path.bytes.count = *st_vec_last(&starts);
        st_put(&path, call->depth ? ";" : "");
        st_put_bytes(&path, label.text, label.length);
        st_must(!path.failed);
        st_vec_add(&starts, path.bytes.count);

        if (call->self) {
            st_put_bytes(&out, path.bytes.items, path.bytes.count);
            st_put_char(&out, ' ');
            if (profile->is_difference) {
                st_put_decimal(&out, call->base_self);
                st_put_char(&out, ' ');
            }
            st_put_decimal(&out, call->self - call->base_self);
            st_put_char(&out, '\n');
        }
        if (!st_spill(&out, fd, err)) {
            return false;
        }
    }
    return st_buffer_flush(&out, fd, err);
}
