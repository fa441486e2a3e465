#include "print/gnu.h"

#include "base/scan.h"
#include "io/verbatim.h"
#include "symbolize/result.h"

static void put_frame(struct st_buffer *out, const struct st_gnu_style *style,
                      const struct symtrail_frame *frame, uint32_t discriminator)
{
    if (style->functions) {
        st_put_verbatim(out, st_frame_function(frame));
        st_put_bytes(out, style->pretty ? " at " : "\n", style->pretty ? 4 : 1);
    }

    struct st_slice path = st_text_slice(st_frame_file(frame));
    st_put_verbatim_part(out, st_frame_file(frame),
                         style->base_names && path.text ? st_base_name(path) : path);
    if (frame->line == 0) {
        st_put(out, ":?\n"); /* never "??:0", which perf takes for the end of the chain */
        return;
    }

    st_put_char(out, ':');
    st_put_decimal(out, frame->line);
    if (discriminator) {
        st_put(out, " (discriminator ");
        st_put_decimal(out, discriminator);
        st_put_char(out, ')');
    }
    st_put_char(out, '\n');
}

void st_put_result_gnu(struct st_buffer *out, const struct st_gnu_style *style, uint64_t address,
                       const struct symtrail_result *result)
{
    if (style->addresses) {
        st_put(out, "0x");
        st_put_hex(out, address, style->address_digits);
        st_put(out, style->pretty ? ": " : "\n");
    }
    if (!st_result_has_frames(result)) {
        if (style->functions) {
            st_put(out, style->pretty ? "?? " : "??\n");
        }
        st_put(out, "??:0\n");
        return;
    }

    /* GNU repeats the innermost frame's discriminator on the outer ones. */
    const struct symtrail_frame *frame = &result->frame;
    put_frame(out, style, frame, result->frame.discriminator);
    for (frame = frame->caller; frame && style->inlines; frame = frame->caller) {
        if (style->pretty) {
            st_put(out, " (inlined by) ");
        }
        put_frame(out, style, frame, result->frame.discriminator);
    }
}
