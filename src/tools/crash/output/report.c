#include "tools/crash/output/report.h"

#include "base/sort.h"
#include "io/markup.h"
#include "tools/crash/output/json.h"
#include "tools/crash/output/text.h"
#include "tools/crash/signals.h"

#define MOST_UNWRITTEN (1 * ST_MIB)

const char *const st_crash_styles[] = {"text", "json", "html", NULL};

static const unsigned char page_style[] = {
#include "tools/crash/output/page.css.inc"
};

static const unsigned char page_script[] = {
#include "tools/crash/output/page.js.inc"
};

/*
 * A page needs no other file. Each crash is in it as its JSON, so the page is written as the
 * crashes come; tools/crash/output/page.js groups and draws them.
 */
static void put_page_start(struct st_buffer *out)
{
    st_put_page_head(out, "Crashes", (const char *)page_style);
    st_put(out, "<header><h1 id=\"title\">Crashes</h1>\n"
                "<input id=\"search\" type=\"search\" aria-label=\"Search\" "
                "placeholder=\"Search functions, files, libraries and inputs\"></header>\n"
                "<noscript>This page needs JavaScript.</noscript>\n"
                "<main id=\"groups\" data-signals=\"");
    for (unsigned number = 1; st_signal_name(number); number++) {
        st_put_format(out, " SIG%s", st_signal_name(number));
    }
    st_put(out, "\"></main>\n");
}

static int compare_messages(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void put_page_end(struct st_buffer *out, struct st_hints *hints)
{
    if (hints->messages.count > 0) {
        st_vec_sort(&hints->messages, compare_messages);
        st_put(out, "<section id=\"notes\"><h2>Why names are missing</h2><ul>\n");
        ST_VEC_EACH (message, &hints->messages) {
            st_put(out, "<li>");
            st_put_markup(out, st_slice_of(*message));
            st_put(out, "</li>\n");
        }
        st_put(out, "</ul></section>\n");
    }
    st_put(out, "<script>\n");
    st_put(out, (const char *)page_script);
    st_put(out, "</script>\n</html>\n");
}

void st_report_init(struct st_report *report, enum st_crash_style style,
                    const struct st_source_options *sources, const struct st_warner *warner)
{
    *report = (struct st_report){.style = style};
    st_hints_init(&report->hints, warner);
    st_groups_init(&report->groups);
    st_source_lines_init(&report->sources, sources);
}

void st_report_free(struct st_report *report)
{
    st_hints_free(&report->hints);
    st_groups_free(&report->groups);
    st_source_lines_free(&report->sources);
}

void st_put_report_start(struct st_buffer *out, const struct st_report *report)
{
    if (report->style == ST_CRASH_HTML) {
        put_page_start(out);
    }
}

void st_put_report_end(struct st_buffer *out, struct st_report *report, bool with_groups)
{
    if (report->style == ST_CRASH_HTML) {
        put_page_end(out, &report->hints);
    } else if (report->style == ST_CRASH_TEXT && with_groups && report->groups.crash_count > 0) {
        st_put_groups(out, &report->groups);
    }
}

/* Adds a JSON object to a page, and frees it. */
static void put_page_record(struct st_buffer *out, struct st_buffer *json)
{
    st_must(!json->failed);
    st_put_page_record(out, st_buffer_slice(json));
    st_buffer_free(json);
}

bool st_report_part_spill(struct st_report_part *part)
{
    return part->out.bytes.count < MOST_UNWRITTEN ||
           st_output_part_write_early(part->output, &part->out);
}

void st_report_crash(struct st_report_part *part, const struct st_crash *crash)
{
    struct st_report *report = part->report;
    part->crash_count++;
    st_hints_add(&report->hints, crash, 0);
    if (report->style == ST_CRASH_JSON) {
        st_put_crash_json(&part->out, crash);
        st_put_char(&part->out, '\n');
    } else if (report->style == ST_CRASH_HTML) {
        struct st_buffer json = {0};
        st_put_crash_json(&json, crash);
        put_page_record(&part->out, &json);
    } else {
        st_groups_add(&report->groups, crash, part->input_index);
        if (crash->line == 0) {
            st_put_crash_text(&part->out, crash, &report->sources);
        }
    }
}

void st_report_failure(struct st_report_part *part, const char *cause)
{
    if (part->report->style == ST_CRASH_JSON) {
        st_put_failure_json(&part->out, part->input, cause);
        st_put_char(&part->out, '\n');
    } else if (part->report->style == ST_CRASH_HTML) {
        struct st_buffer json = {0};
        st_put_failure_json(&json, part->input, cause);
        put_page_record(&part->out, &json);
    }
}

bool st_crash_print(const struct st_crash *crash, enum st_crash_style style,
                    const struct st_source_options *sources, int fd, const struct st_warner *warner,
                    struct st_error *err)
{
    struct st_report report;
    st_report_init(&report, style, sources, warner);
    struct st_report_part part = {.report = &report, .input = crash->input};
    st_put_report_start(&part.out, &report);
    st_report_crash(&part, crash);
    st_put_report_end(&part.out, &report, false);

    bool ok = st_buffer_flush(&part.out, fd, err);
    st_buffer_free(&part.out);
    st_report_free(&report);
    return ok;
}
