#include "profile_data/frame_table.h"

#include "io/escape.h"

const char *const st_frame_kind_names[ST_FRAME_KINDS] = {"user", "library", "kernel", "mark"};

/* A label is three digits, then the line, the name, the module and the file, each ended by a tab.
 */
static void spell(struct st_buffer *out, const struct st_shown_frame *frame)
{
    bool is_code = !frame->is_mark && !frame->is_command && frame->state == ST_RUN_RUNNING;
    st_put_decimal(out, !is_code            ? ST_FRAME_OF_NOBODY
                        : frame->is_kernel  ? ST_FRAME_OF_KERNEL
                        : frame->is_library ? ST_FRAME_OF_LIBRARY
                                            : ST_FRAME_OF_USER);
    st_put_decimal(out, frame->is_inlined);
    st_put_decimal(out, frame->has_namesake);
    st_put_decimal(out, frame->line);

    struct st_slice strings[] = {frame->name, frame->module, st_slice_of(frame->file)};
    for (size_t i = 0; i < ST_COUNT(strings); i++) {
        st_put_char(out, '\t');
        st_put_printable(out, strings[i]);
    }
}

static uint32_t add_string(struct st_frame_table *table, struct st_slice text)
{
    uint32_t number = st_intern(&table->strings, &table->labels.arena, text);
    st_must(number != ST_NOT_INTERNED);
    return number;
}

/* `*at` is at the tab before the string, and moves to the one after it. */
static uint32_t take_string(struct st_frame_table *table, char **at)
{
    struct st_slice text = {*at + 1, strcspn(*at + 1, "\t")};
    *at += text.length + 1;
    return add_string(table, text);
}

void st_frame_table_build(struct st_frame_table *table, const struct st_profile *profile)
{
    *table = (struct st_frame_table){0};
    st_labels_build(&table->labels, profile, spell);
    add_string(table, st_slice_of(""));
    for (uint32_t label = 0; label < st_label_count(&table->labels); label++) {
        const char *text = st_label_text(&table->labels, label).text;
        char *at;
        struct st_table_frame frame = {
            .kind = (enum st_frame_kind)(text[0] - '0'),
            .is_inlined = text[1] == '1',
            .has_namesake = text[2] == '1',
            .line = (uint32_t)strtoul(text + 3, &at, 10),
        };
        frame.name = take_string(table, &at);
        frame.module = take_string(table, &at);
        frame.file = take_string(table, &at);
        st_vec_add(&table->frames, frame);
    }
}

void st_frame_table_free(struct st_frame_table *table)
{
    st_labels_free(&table->labels);
    st_vec_free(&table->frames);
    st_interner_free(&table->strings);
}
