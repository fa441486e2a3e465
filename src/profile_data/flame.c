/*
 * A profile as a flame graph in SVG.
 *
 * The file holds the graph twice: as a still picture of the frames that are wide enough to see,
 * and as the whole tree, from which flame.js draws it again where scripts run.
 */
#include "io/escape.h"
#include "io/markup.h"
#include "profile_data/call_tree.h"
#include "profile_data/difference.h"
#include "profile_data/writing.h"

static const unsigned char script[] = {
#include "profile_data/flame.js.inc"
};
static const unsigned char style[] = {
#include "profile_data/flame.css.inc"
};

/* In pixels. The script reads them from the file. */
#define WIDTH 1200
#define MARGIN 10
#define HEADER_HEIGHT 76 /* without notes */
#define ROW_HEIGHT 18
#define BASELINE 13
#define PADDING 3
#define CHARACTER_WIDTH 7.25 /* of a monospaced font of 12 pixels */
#define LEAST_FRAME_WIDTH 1.0

#define LEAST_COLUMNS 4
#define TITLE_COLUMNS 96
#define NOTE_COLUMNS 160
#define TOTALS_BASELINE 46
#define LEGEND_TOP 33
#define LEGEND_STEP 112
#define SHADES 4

struct flame_writer {
    const struct st_profile *profile;
    struct st_call_tree tree;
    struct st_buffer out;
    double pixels_per_count;
    uint64_t header_height;
    uint64_t height;
};

/* A label is the name, a tab, and the classes of flame.css. A name always has the same shade. */
static void spell(struct st_buffer *out, const struct st_shown_frame *frame)
{
    st_put_printable(out, frame->name);
    st_put_char(out, '\t');
    if (frame->state != ST_RUN_RUNNING) {
        st_put(out, st_run_state_names[frame->state]);
        return;
    }
    if (frame->is_command || frame->is_mark) {
        st_put(out, frame->is_mark ? "mark" : "command");
        return;
    }

    unsigned sum = 0;
    for (size_t i = 0; i < frame->name.length; i++) {
        sum += (uint8_t)frame->name.text[i];
    }
    st_put(out, frame->is_kernel ? "kernel" : "user");
    st_put(out, frame->is_inlined ? " inlined" : "");
    st_put(out, frame->is_named ? " s" : " unnamed s");
    st_put_decimal(out, sum % SHADES);
}

struct look {
    struct st_slice name;
    const char *classes;
};

static struct look look_of(const struct flame_writer *writer, uint32_t label)
{
    const char *text = st_label_text(&writer->tree.labels, label).text;
    size_t length = strcspn(text, "\t");
    return (struct look){{text, length}, text + length + 1};
}

/* How many bytes fit. A character of three bytes or more may well be twice as wide as others. */
static size_t fitting_length(struct st_slice text, size_t columns)
{
    size_t used = 0;
    for (size_t i = 0; i < text.length; i++) {
        uint8_t byte = (uint8_t)text.text[i];
        used += (size_t)((byte & 0xc0) != 0x80) + (size_t)(byte >= 0xe0);
        if (used > columns) {
            return i;
        }
    }
    return text.length;
}

static void put_fitted(struct st_buffer *out, struct st_slice text, size_t columns)
{
    bool is_cut = fitting_length(text, columns) < text.length;
    st_put_markup(out, (struct st_slice){text.text, fitting_length(text, columns - is_cut)});
    st_put(out, is_cut ? "&#8230;" : "");
}

static void put_box(struct st_buffer *out, struct st_slice name, double x, uint64_t y, double width)
{
    st_put_format(out, "<rect x=\"%.1f\" y=\"%ju\" width=\"%.1f\" height=\"%d\"/>", x, (uintmax_t)y,
                  width, ROW_HEIGHT - 1);
    double columns = (width - 2 * PADDING) / CHARACTER_WIDTH;
    if (columns >= LEAST_COLUMNS) {
        st_put_format(out, "<text x=\"%.1f\" y=\"%ju\">", x + PADDING, (uintmax_t)y + BASELINE);
        put_fitted(out, name, (size_t)columns);
        st_put(out, "</text>");
    }
}

/* In a difference: from -3, for a frame that lost over half, to 3. It is 0 within the noise. */
static int change_of(const struct st_profile *profile, const struct st_tree_call *call)
{
    uint64_t base = call->base_total;
    uint64_t newer = call->total - base;
    if (!st_is_real_change(profile, base, newer)) {
        return 0;
    }
    double kept = (double)st_min(base, newer) / (double)st_max(base, newer);
    int size = 1 + (kept < 0.8) + (kept < 0.5);
    return newer > base ? size : -size;
}

static void put_frame(struct flame_writer *writer, struct look look,
                      const struct st_tree_call *call, uint64_t row)
{
    const struct st_profile *profile = writer->profile;
    struct st_buffer *out = &writer->out;
    st_put_format(out, "<g class=\"%s", look.classes);
    if (profile->is_difference) {
        st_put_format(out, " change%d", change_of(profile, call));
    }
    st_put(out, "\"><title>");
    st_put_markup(out, look.name);
    st_put(out, ": ");
    if (profile->is_difference) {
        st_put_change(out, profile, call->base_total, call->total - call->base_total);
    } else {
        st_put_format(out, "%.2f%%", st_percent(call->total, profile));
    }
    st_put(out, "</title>");
    put_box(out, look.name, MARGIN + (double)call->start * writer->pixels_per_count,
            writer->height - MARGIN - (row + 1) * ROW_HEIGHT,
            (double)call->total * writer->pixels_per_count);
    st_put(out, "</g>\n");
}

static bool is_visible(const struct flame_writer *writer, const struct st_tree_call *call)
{
    return (double)call->total * writer->pixels_per_count >= LEAST_FRAME_WIDTH;
}

static void measure(struct flame_writer *writer)
{
    writer->pixels_per_count = (WIDTH - 2 * MARGIN) / (double)st_max(writer->profile->total, 1);
    uint64_t rows = 1;
    ST_VEC_EACH (call, &writer->tree.calls) {
        rows = is_visible(writer, call) ? st_max(rows, (uint64_t)call->depth + 2) : rows;
    }
    writer->header_height = HEADER_HEIGHT + writer->profile->notes.count * ROW_HEIGHT;
    writer->height = writer->header_height + rows * ROW_HEIGHT + MARGIN;
}

static struct st_slice title_of(const struct st_profile *profile)
{
    return st_slice_of(profile->title ? profile->title : "Flame graph");
}

static void put_layout(struct flame_writer *writer)
{
    struct st_json json = st_json_into(&writer->out);
    st_json_object(&json, NULL);
    st_json_number(&json, "margin", MARGIN);
    st_json_number(&json, "header", writer->header_height);
    st_json_number(&json, "row", ROW_HEIGHT);
    st_json_number(&json, "baseline", BASELINE);
    st_json_number(&json, "padding", PADDING);
    st_json_fraction(&json, "character", CHARACTER_WIDTH, 2);
    st_json_number(&json, "leastColumns", LEAST_COLUMNS);
    st_json_bool(&json, "isDifference", writer->profile->is_difference);
    st_json_end_object(&json);
}

static void put_opening(struct flame_writer *writer)
{
    struct st_buffer *out = &writer->out;
    st_put_format(out,
                  "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%ju\""
                  " viewBox=\"0 0 %d %ju\" data-unit=\"%s\"\n",
                  WIDTH, (uintmax_t)writer->height, WIDTH, (uintmax_t)writer->height,
                  writer->profile->unit);
    st_put(out, " data-layout='");
    put_layout(writer);
    st_put(out, "'>\n<title>");
    st_put_markup(out, title_of(writer->profile));
    st_put_format(out, "</title>\n<style><![CDATA[\n%s]]></style>\n", (const char *)style);
    st_put(out, "<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n");
}

static bool has_kernel_frames(const struct st_profile *profile)
{
    ST_VEC_EACH (location, &profile->locations) {
        if (location->is_kernel) {
            return true;
        }
    }
    return false;
}

/* Without a kernel, as in a trace, "user" would mean nothing. */
static void put_legend(struct flame_writer *writer)
{
    static const char *const kinds[] = {"user", "user inlined", "kernel", "kernel inlined"};
    static const char *const changes[] = {"change-3", "change0", "change3"};
    static const char *const change_names[] = {"less", "no change", "more"};
    static const char *const plain_names[] = {"called", "inlined"};
    bool has_kernel = has_kernel_frames(writer->profile);
    const char *const *names = has_kernel ? kinds : plain_names;
    const char *const *classes = kinds;
    size_t count = has_kernel ? ST_COUNT(kinds) : ST_COUNT(plain_names);
    if (writer->profile->is_difference) {
        names = change_names;
        classes = changes;
        count = ST_COUNT(changes);
    }

    struct st_buffer *out = &writer->out;
    st_put_format(out, "<g id=\"legend\" transform=\"translate(%d)\">\n", WIDTH - MARGIN);
    for (size_t i = 0; i < count; i++) {
        st_put_format(out, "<g class=\"%s s0\">", classes[i]);
        size_t from_right = (count - i) * LEGEND_STEP;
        put_box(out, st_slice_of(names[i]), -(double)from_right, LEGEND_TOP, LEGEND_STEP - PADDING);
        st_put(out, "</g>\n");
    }
    st_put(out, "</g>");
}

static void put_notes(struct flame_writer *writer)
{
    struct st_buffer *out = &writer->out;
    for (size_t i = 0; i < writer->profile->notes.count; i++) {
        ST_CLEANUP(st_buffer_free) struct st_buffer note = {0};
        st_put_printable(&note, st_slice_of(writer->profile->notes.items[i]));
        st_put_format(out, "<text class=\"note\" x=\"%d\" y=\"%zu\"><title>", MARGIN,
                      TOTALS_BASELINE + (i + 1) * ROW_HEIGHT);
        st_put_markup(out, st_buffer_slice(&note));
        st_put(out, "</title>");
        put_fitted(out, st_buffer_slice(&note), NOTE_COLUMNS);
        st_put(out, "</text>\n");
        out->failed |= note.failed;
    }
}

static void put_header(struct flame_writer *writer)
{
    struct st_buffer *out = &writer->out;
    st_put_format(out,
                  "<g id=\"header\"><rect class=\"paper\" width=\"100%%\" height=\"%ju\"/>\n"
                  "<text id=\"title\" x=\"%d\" y=\"24\">",
                  (uintmax_t)writer->header_height, MARGIN);
    put_fitted(out, title_of(writer->profile), TITLE_COLUMNS);
    st_put_format(out, "</text>\n<text id=\"totals\" x=\"%d\" y=\"%d\">", MARGIN, TOTALS_BASELINE);
    st_put_profile_totals(out, writer->profile);
    st_put(out, "</text>\n");
    put_notes(writer);
    put_legend(writer);
    st_put(out, "</g>\n");
}

static bool write_picture(struct flame_writer *writer, int fd, struct st_error *err)
{
    struct st_tree_call all = {.total = writer->profile->total,
                               .base_total = writer->profile->base_total};
    st_put(&writer->out, "<g id=\"frames\">\n");
    put_frame(writer, (struct look){st_slice_of("all"), "command"}, &all, 0);
    ST_VEC_EACH (call, &writer->tree.calls) {
        if (is_visible(writer, call)) {
            put_frame(writer, look_of(writer, call->label), call, (uint64_t)call->depth + 1);
        }
        if (!st_spill(&writer->out, fd, err)) {
            return false;
        }
    }
    st_put(&writer->out, "</g>\n");
    return true;
}

/* Each label and each line of calls is an element, since XML parsers limit the length of a text. */
static bool write_data(struct flame_writer *writer, int fd, struct st_error *err)
{
    enum {
        CALLS_PER_LINE = 1024
    };
    struct st_buffer *out = &writer->out;
    st_put(out, "<metadata id=\"labels\">\n");
    for (uint32_t label = 0; label < st_label_count(&writer->tree.labels); label++) {
        struct look look = look_of(writer, label);
        st_put_format(out, "<desc class=\"%s\">", look.classes);
        st_put_markup(out, look.name);
        st_put(out, "</desc>\n");
    }

    st_put(out, "</metadata>\n<metadata id=\"calls\">\n");
    for (size_t i = 0; i < writer->tree.calls.count; i++) {
        const struct st_tree_call *call = &writer->tree.calls.items[i];
        st_put(out, i % CALLS_PER_LINE ? " " : "<desc>");
        st_put_decimal(out, call->depth);
        st_put_char(out, ' ');
        st_put_decimal(out, call->label);
        st_put_char(out, ' ');
        st_put_decimal(out, call->total);
        if (writer->profile->is_difference) {
            st_put_format(out, " %ju %d", (uintmax_t)call->base_total,
                          change_of(writer->profile, call));
        }
        if ((i + 1) % CALLS_PER_LINE == 0 || i + 1 == writer->tree.calls.count) {
            st_put(out, "</desc>\n");
        }
        if (!st_spill(out, fd, err)) {
            return false;
        }
    }
    st_put(out, "</metadata>\n");
    return true;
}

static bool write_file(struct flame_writer *writer, int fd, struct st_error *err)
{
    measure(writer);
    put_opening(writer);
    if (!write_picture(writer, fd, err)) {
        return false;
    }
    put_header(writer);
    if (!write_data(writer, fd, err)) {
        return false;
    }
    st_put_format(&writer->out, "<script><![CDATA[\n%s]]></script>\n</svg>\n",
                  (const char *)script);
    return st_buffer_flush(&writer->out, fd, err);
}

bool st_profile_write_svg(const struct st_profile *profile, int fd, struct st_error *err)
{
    struct flame_writer writer = {.profile = profile};
    st_call_tree_build(&writer.tree, profile, spell);
    bool ok = write_file(&writer, fd, err);
    st_call_tree_free(&writer.tree);
    st_buffer_free(&writer.out);
    return ok;
}
