/* Private to the reader of layouts: making frames of the fields that a row has captured. */
#pragma once

#include "tools/crash/formats/layout.h"
#include "tools/crash/log/template.h"

struct st_layout_state {
    const struct st_log_layout *layout;
    const struct st_layout_row *announcer; /* of the next line, or NULL */
    const char *announcer_prefix;
    uint32_t titles_seen; /* a bit for each row */

    uint64_t tid; /* of the first thread, as the titles give it */
    const char *thread_name;
    bool has_threads;
    bool is_in_aftermath;
    bool is_restated; /* so the next list is the one that has been read */

    bool is_in_stack;
    bool is_next_exact;
    bool is_next_inlined;
    bool is_at_root;       /* the last frame is where its thread began */
    size_t stack_size;     /* of the last thread, without the frames that registers give */
    uint64_t last_number;  /* of its frames */
    size_t last_frame_row; /* the value of lines_taken when the last frame was added */

    bool has_fault; /* the thread begins with the frame of a register */
    uint64_t fault_pc;
    bool has_link;

    /* The source line in the title, which stands in for a stack that was not printed. */
    bool has_place;
    struct symtrail_frame place;
};

/* Whether the row's <rest>, if it has one, is what its role takes. */
bool st_layout_rest_fits(const struct st_layout_row *row, const struct st_fields *fields);

void st_layout_begin_thread(struct st_log_parser *parser, uint64_t tid, struct st_slice name,
                            bool crashed);

/* These are false if the line is of another crash. */
bool st_layout_read_frame(struct st_log_parser *parser, const struct st_layout_row *row,
                          const struct st_fields *fields);
bool st_layout_read_list(struct st_log_parser *parser, const struct st_layout_row *row,
                         const struct st_fields *fields);
bool st_layout_read_registers(struct st_log_parser *parser, const struct st_fields *fields);
bool st_layout_read_glibc_fault(struct st_log_parser *parser, struct st_slice line);

void st_layout_read_location(struct st_log_parser *parser, const struct st_fields *fields);
void st_layout_read_name(struct st_log_parser *parser, const struct st_fields *fields);
void st_layout_note_place(struct st_log_parser *parser, const struct st_fields *fields);

/* Makes the place that was noted the only frame, if no stack has come. */
void st_layout_finish(struct st_log_parser *parser);
