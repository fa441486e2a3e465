#include "tools/crash/output/report.h"

#include "tools/crash/output/json.h"
#include "tools/crash/output/text.h"

#define MOST_UNWRITTEN (1 * ST_MIB)

const char *const st_crash_styles[] = {"text", "json", "html", NULL};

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
    st_page_values_free(&report->page_values);
}

void st_put_report_start(struct st_buffer *out, const struct st_report *report)
{
    if (report->style == ST_CRASH_HTML) {
        st_put_crash_page_start(out);
    }
}

void st_put_report_end(struct st_buffer *out, struct st_report *report, bool with_groups)
{
    if (report->style == ST_CRASH_HTML) {
        st_put_crash_page_end(out, &report->hints);
    } else if (report->style == ST_CRASH_TEXT && with_groups && report->groups.crash_count > 0) {
        st_put_groups(out, &report->groups);
    }
}

void st_report_finish_text(struct st_report *report, struct st_buffer *text)
{
    if (report->style == ST_CRASH_HTML) {
        st_pack_records(&report->page_values, text);
    }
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
        st_put_crash_record(&part->out, crash, &report->sources);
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
        st_put_failure_record(&part->out, part->input, cause);
    }
}

bool st_crash_print(const struct st_crash *crash, enum st_crash_style style,
                    const struct st_source_options *sources, int fd, const struct st_warner *warner,
                    struct st_error *err)
{
    struct st_report report;
    st_report_init(&report, style, sources, warner);
    struct st_report_part part = {.report = &report, .input = crash->input};
    st_report_crash(&part, crash);
    st_report_finish_text(&report, &part.out);

    ST_CLEANUP(st_buffer_free) struct st_buffer whole = {0};
    st_put_report_start(&whole, &report);
    st_put_bytes(&whole, part.out.bytes.items, part.out.bytes.count);
    st_put_report_end(&whole, &report, false);
    whole.failed |= part.out.failed;

    bool ok = st_buffer_flush(&whole, fd, err);
    st_buffer_free(&part.out);
    st_report_free(&report);
    return ok;
}
