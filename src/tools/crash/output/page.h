/*
 * Crashes as one page that needs no other file. It holds them as data, a line each, so it is
 * written as they come; page.js groups and draws them.
 *
 * Crashes repeat each other's frames and stacks, so each such value is written once and then goes
 * by its number. Any thread makes records, with those values still in place and marked. One thread
 * then packs them, in the order of the report.
 */
#pragma once

#include "print/source_lines.h"
#include "tools/crash/model.h"
#include "tools/crash/output/hints.h"

/* The values that the page has so far. It begins as zeros, and all of it is private. */
struct st_page_values {
    struct st_dict numbers;
    struct st_buffer open; /* the record being packed */
    struct st_buffer packed;
};

void st_page_values_free(struct st_page_values *values);

void st_put_crash_page_start(struct st_buffer *out);
void st_put_crash_page_end(struct st_buffer *out, struct st_hints *hints);

void st_put_crash_record(struct st_buffer *out, const struct st_crash *crash,
                         struct st_source_lines *sources);
void st_put_failure_record(struct st_buffer *out, const char *input, const char *cause);

/* Replaces whole records by the lines that the page has for them. */
void st_pack_records(struct st_page_values *values, struct st_buffer *records);
