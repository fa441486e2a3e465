/* A line of glibc's backtrace, for the formats that have such lines under their own headings. */
#pragma once

#include "tools/crash/formats/format.h"

struct st_backtrace_line {
    struct st_slice prefix;
    struct st_slice path; /* empty for a static program, an address in no file, and Ceph's names */
    struct st_slice symbol;
    bool has_parentheses;
    uint64_t offset;
    uint64_t pc;     /* 0 if there is only a name */
    uint64_t number; /* Ceph's, from 1; else 0 */
};

bool st_parse_backtrace_line(struct st_slice line, struct st_backtrace_line *frame);

/* Adds it to the last thread. */
void st_add_backtrace_frame(struct st_log_parser *parser, const struct st_backtrace_line *frame,
                            bool is_return);
