/* llvm-symbolizer's LLVM and GNU styles, byte for byte. */
#include <inttypes.h>

#include "io/verbatim.h"
#include "tools/compat/llvm/answer.h"

static void put_field(struct st_buffer *out, const char *label, uint64_t number)
{
    st_put(out, label);
    st_put_decimal(out, number);
    st_put_char(out, '\n');
}

static void put_verbose(struct st_buffer *out, const struct st_llvm_style *style,
                        const struct st_llvm_frame *frame)
{
    st_put(out, "  Filename: ");
    st_put_verbatim_part(out, st_frame_file(frame->place), frame->file);
    st_put_char(out, '\n');
    if (frame->start_line) {
        st_put(out, "  Function start filename: ");
        st_put_without_controls(out, frame->start_file);
        put_field(out, "\n  Function start line: ", frame->start_line);
    }
    if (frame->has_start_address && style->layout == ST_LLVM_LAYOUT_LLVM) {
        st_put(out, "  Function start address: ");
        st_put_address(out, frame->start_address);
        st_put_char(out, '\n');
    }
    put_field(out, "  Line: ", frame->place->line);
    put_field(out, "  Column: ", frame->column);
    if (frame->place->discriminator) {
        put_field(out, "  Discriminator: ", frame->place->discriminator);
    }
    if (frame->is_approximate) {
        st_put(out, "  Approximate: true\n");
    }
}

static void put_place(struct st_buffer *out, const struct st_llvm_style *style,
                      const struct st_llvm_frame *frame)
{
    const struct symtrail_frame *place = frame->place;
    st_put_verbatim_part(out, st_frame_file(place), frame->file);
    st_put_char(out, ':');
    st_put_decimal(out, place->line);
    if (style->layout == ST_LLVM_LAYOUT_LLVM) {
        st_put_char(out, ':');
        st_put_decimal(out, frame->column);
    }
    if (ST_UNLIKELY(frame->is_approximate)) {
        st_put(out, " (approximate)");
    }
    if (style->layout == ST_LLVM_LAYOUT_GNU && place->discriminator) {
        st_put(out, " (discriminator ");
        st_put_decimal(out, place->discriminator);
        st_put_char(out, ')');
    }
    st_put_char(out, '\n');
    if (ST_UNLIKELY(style->context_lines)) {
        st_put_llvm_context(out, style, place);
    }
}

static void put_code(struct st_buffer *out, const struct st_llvm_style *style,
                     const struct st_llvm_answer *answer)
{
    struct st_llvm_frames frames;
    struct st_llvm_frame frame;
    st_llvm_frames_begin(&frames, style, answer);
    while (st_llvm_frames_next(&frames, &frame)) {
        if (style->names != ST_LLVM_NAMES_NONE) {
            if (style->pretty && frame.place != &answer->result->frame) {
                st_put(out, " (inlined by) ");
            }
            st_put_verbatim(out, frame.function);
            if (style->pretty) {
                st_put(out, " at ");
            } else {
                st_put_char(out, '\n');
            }
        }
        if (style->verbose) {
            put_verbose(out, style, &frame);
        } else {
            put_place(out, style, &frame);
        }
    }
}

static void put_declaration(struct st_buffer *out, struct st_declaration declared)
{
    st_put_verbatim(out, declared.path);
    put_field(out, ":", declared.line);
}

static void put_data(struct st_buffer *out, const struct st_llvm_answer *answer)
{
    struct st_datum datum = st_llvm_datum(answer);
    st_put_verbatim(out, datum.symbol);
    st_put_char(out, '\n');
    st_put_decimal(out, datum.start);
    put_field(out, " ", datum.size);
    if (datum.declared.path) {
        put_declaration(out, datum.declared);
    } else {
        st_put(out, "??:?\n");
    }
}

static void put_name_line(struct st_buffer *out, struct st_slice name)
{
    st_put_without_controls(out, name.length ? name : st_slice_of("??"));
    st_put_char(out, '\n');
}

static void put_optional(struct st_buffer *out, bool is_known, uint64_t number, char end)
{
    if (is_known) {
        st_put_decimal(out, number);
    } else {
        st_put(out, "??");
    }
    st_put_char(out, end);
}

static void put_local(const struct st_local *local, void *context)
{
    struct st_buffer *out = context;
    put_name_line(out, local->function);
    put_name_line(out, local->name);
    put_declaration(out, local->declared);
    if (local->has_frame_offset) {
        st_put_format(out, "%" PRId64 " ", local->frame_offset);
    } else {
        st_put(out, "?? ");
    }
    put_optional(out, local->has_size, local->size, ' ');
    put_optional(out, local->has_tag_offset, local->tag_offset, '\n');
}

static void put_locals(struct st_buffer *out, const struct st_llvm_answer *answer)
{
    size_t before = out->bytes.count;
    st_llvm_visit_locals(answer, put_local, out);
    if (out->bytes.count == before) {
        st_put(out, "??\n");
    }
}

void st_put_llvm_text(struct st_buffer *out, const struct st_llvm_style *style,
                      const struct st_llvm_answer *answer)
{
    if (style->addresses && answer->has_address) {
        st_put_address(out, answer->address);
        st_put(out, style->pretty ? ": " : "\n");
    }
    if (answer->command == ST_LLVM_CODE) {
        put_code(out, style, answer);
    } else if (answer->command == ST_LLVM_DATA) {
        put_data(out, answer);
    } else {
        put_locals(out, answer);
    }
    if (style->layout == ST_LLVM_LAYOUT_LLVM && answer->is_last_part) {
        st_put_char(out, '\n');
    }
}
