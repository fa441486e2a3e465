/* A run's report in any style, and the part of it that one input adds. */
#pragma once

#include "io/ordered_output.h"
#include "print/source_lines.h"
#include "tools/crash/group/groups.h"
#include "tools/crash/model.h"
#include "tools/crash/output/hints.h"
#include "tools/crash/output/page.h"
#include "tools/crash/output/print.h"

/* What the inputs share. */
struct st_report {
    enum st_crash_style style;
    const struct st_group_rules *group_rules; /* or NULL */
    struct st_hints hints;
    struct st_groups groups;
    struct st_source_lines sources;
    struct st_page_values page_values;
};

void st_report_init(struct st_report *report, enum st_crash_style style,
                    const struct st_source_options *sources, const struct st_warner *warner);
void st_report_free(struct st_report *report);

/* What goes before the first input's part, and after the last one's. */
void st_put_report_start(struct st_buffer *out, const struct st_report *report);
void st_put_report_end(struct st_buffer *out, struct st_report *report, bool with_groups);

/* Each part's text passes through this before it is written: in order, on one thread at a time. */
void st_report_finish_text(struct st_report *report, struct st_buffer *text);

/* One thread writes a part.  */
struct st_report_part {
    struct st_report *report;
    const char *input;
    size_t input_index;
    struct st_buffer out;
    size_t crash_count;
    uint64_t unproven_line; /* where a log has addresses that fit no file well enough, or 0 */
    struct st_output_part *output; /* for writing `out` before the part is whole */
};

/* Writes `out` early if it has grown large. False once the output has failed. */
bool st_report_part_spill(struct st_report_part *part);

/* Counts a crash, and writes it; but in text, a crash from a log is written with its lines. */
void st_report_crash(struct st_report_part *part, const struct st_crash *crash);

/* Records that the input gave no crash, or not all of them. Text leaves that to the caller. */
void st_report_failure(struct st_report_part *part, const char *cause);
