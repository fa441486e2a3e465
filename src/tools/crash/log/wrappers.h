/*
 * Taking a program's own text out of what loggers, exports and web pages wrap it in:
 *
 *     {"log":"TEXT\n","stream":"stderr"}        Docker, the journal and other JSON loggers
 *     level=error msg="TEXT"                    logfmt
 *     2027-01-02,web,"TEXT"                     CSV
 *     host app[70]: TEXT#012TEXT                rsyslog
 *     `TEXT`<br>`TEXT`                          Markdown
 *
 * A logger's prefix is no wrapper: the formats read past that.
 */
#pragma once

#include "base/buffer.h"

#define ST_LONGEST_WRAPPED (1 * ST_MIB) /* a longer line is taken as it is */

struct st_unwrapped {
    struct st_slice text;   /* with a line feed between its lines, and slack after it */
    struct st_slice writer; /* the record's host and process, if it has fields for them */
    bool is_record;         /* it may have other fields, which the text leaves out */
};

/* For one log. It begins as zeros, and all of it is private. */
struct st_unwrapper {
    struct st_buffer text;
    struct st_buffer writer;
    struct st_buffer field;
    bool has_members;   /* of JSON that is printed over many lines */
    char csv_separator; /* 0 unless a header has named the column of the messages */
    size_t csv_message_column;
    size_t csv_open_column; /* plus one, while a quoted field goes on over lines */
};

void st_unwrapper_free(struct st_unwrapper *unwrapper);

/* Give it the first lines of a log. After a CSV header, st_unwrap must see every line. */
void st_unwrapper_check_header(struct st_unwrapper *unwrapper, struct st_slice line);

ST_INLINE bool st_unwrapper_needs_all(const struct st_unwrapper *unwrapper)
{
    return unwrapper->csv_separator;
}

/* False if the line is in no wrapper. The result lasts until the next call. */
bool st_unwrap(struct st_unwrapper *unwrapper, struct st_slice line, struct st_unwrapped *out);
