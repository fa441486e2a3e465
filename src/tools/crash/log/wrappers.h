/*
 * Taking a program's own text out of what loggers, exports and web pages wrap it in:
 *
 *     {"log":"TEXT\n","stream":"stderr"}        Docker, the journal and other JSON loggers
 *     level=error msg="TEXT"                    logfmt
 *     2027-01-02,web,"TEXT"                     CSV
 *     host app[70]: TEXT#012TEXT                rsyslog
 *     `TEXT`<br>`TEXT`                          Markdown
 *
 * A record may hold a program's own JSON or logfmt. A logger's prefix is no wrapper: the formats
 * read past that.
 */
#pragma once

#include "base/buffer.h"

#define ST_LONGEST_WRAPPED (1 * ST_MIB) /* a longer line is taken as it is */
#define ST_DOCKER_PIECE (16 * ST_KIB)   /* it splits a longer line into records of this size */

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
    struct st_buffer outer;
    struct st_buffer pieces[2]; /* of a line that Docker has split, for stdout and stderr */
    bool has_members;           /* of JSON that is printed over many lines */
    char csv_separator;         /* 0 unless a header has named the column of the messages */
    size_t csv_message_column;
    size_t csv_open_column; /* plus one, while a quoted field goes on over lines */
};

void st_unwrapper_free(struct st_unwrapper *unwrapper);

/* Give it the first lines of a log. */
void st_unwrapper_check_header(struct st_unwrapper *unwrapper, struct st_slice line);

/* Whether st_unwrap must see this line, even if it has nothing of a crash. */
ST_INLINE bool st_unwrapper_needs(const struct st_unwrapper *unwrapper, struct st_slice line)
{
    return unwrapper->csv_separator || line.length > ST_DOCKER_PIECE ||
           unwrapper->pieces[0].bytes.count > 0 || unwrapper->pieces[1].bytes.count > 0;
}

/* False if the line is in no wrapper. The result lasts until the next call. */
bool st_unwrap(struct st_unwrapper *unwrapper, struct st_slice line, struct st_unwrapped *out);
