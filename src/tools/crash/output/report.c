#include "tools/crash/output/report.h"

#include "io/markup.h"
#include "tools/crash/output/html.h"
#include "tools/crash/output/json.h"
#include "tools/crash/output/text.h"

const char *const st_crash_styles[] = {"text", "json", "html", NULL};

void st_report_init(struct st_report *report, enum st_crash_style style,
                    const struct st_source_options *sources, const struct st_warner *warner)
{
    report->style = style;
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
        st_put_page_start(out);
    }
}

void st_put_report_end(struct st_buffer *out, struct st_report *report, bool with_groups)
{
    if (report->style == ST_CRASH_HTML) {
        st_put_page_end(out, &report->hints);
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

void st_report_crash(struct st_report_part *part, const struct st_crash *crash)
{
    struct st_report *report = part->report;
    part->crash_count++;
    st_hints_add(&report->hints, crash, 0);
    if (report->style == ST_CRASH_JSON) {
        st_put_crash_json(&part->out, crash, false);
        st_put_char(&part->out, '\n');
    } else if (report->style == ST_CRASH_HTML) {
        struct st_buffer json = {0};
        st_put_crash_json(&json, crash, true);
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
