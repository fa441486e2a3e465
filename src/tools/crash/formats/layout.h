/*
 * A layout is a crash format that is only data: a row for each kind of line that its writer prints.
 * layouts.c has them all, and layout.c is the one reader.
 */
#pragma once

#include "tools/crash/formats/format.h"
#include "tools/crash/log/keywords.h"

/* The first row that fits a line reads it. Any row may capture a signal, ids and a `quote`. */
enum st_row_role {
    ST_ROW_NONE,
    ST_ROW_TITLE,    /* it begins a crash; its quote is the cause, as a detail's is */
    ST_ROW_DETAIL,   /* it only adds facts */
    ST_ROW_HEADING,  /* the crash's stack follows */
    ST_ROW_THREAD,   /* a thread's stack follows; its quote is the name */
    ST_ROW_HISTORY,  /* the stack of another event follows; its quote is the role */
    ST_ROW_FRAME,    /* <rest> is a line of glibc's backtrace */
    ST_ROW_LIST,     /* <rest> is a whole stack of addresses */
    ST_ROW_REGISTER, /* it has the pc of the fault, which the stack may repeat, or the <lr> */
    ST_ROW_LOCATION, /* the source file and line of the frame before it */
    ST_ROW_NAME,     /* of the frame with its <pc>, which a list has given */
    ST_ROW_MAP,      /* its <path> is the whole one of a file that frames give by its name */
    ST_ROW_BREAK,    /* what follows is no frame */
    ST_ROW_END,
};

enum st_row_flags {
    ST_ROW_OPENS = 1 << 0,      /* it begins a crash that has no title; of frames, that takes two */
    ST_ROW_ALONE = 1 << 1,      /* only a logger's prefix may stand before it */
    ST_ROW_IN_ORDER = 1 << 2,   /* it must have the next frame number */
    ST_ROW_EXACT = 1 << 3,      /* its frame, or the first that follows, is no return address */
    ST_ROW_MOVED = 1 << 4,      /* its addresses are already moved into their calls */
    ST_ROW_CRASHED = 1 << 5,    /* this thread did; without any such row, it is the first */
    ST_ROW_ANNOUNCES = 1 << 6,  /* the next line has a title's cause, or a register's frame */
    ST_ROW_AFTERMATH = 1 << 7,  /* right after a stack, it is that crash's abort */
    ST_ROW_IN_PROGRAM = 1 << 8, /* a list has ELF addresses, as <address> is */
    ST_ROW_UNSURE = 1 << 9,     /* a title that is prose unless the next line is a row's */
    ST_ROW_INLINES = 1 << 10,   /* a function that is inlined into its frame follows */
    ST_ROW_INLINED = 1 << 11,   /* it is such a function, and has no number of its own */
    ST_ROW_RESTATES = 1 << 12,  /* after another title's list, it and its list say the same again */
};

struct st_layout_row {
    enum st_row_role role;
    const char *template; /* see log/template.h */
    unsigned flags;
    const char *format;  /* if the row shows that the crash has another name than the layout's */
    const char *keyword; /* of a row that opens, if its longest word is common in any log */
};

#define ST_MOST_ROWS 24

struct st_log_layout {
    const char *name;
    struct st_layout_row rows[ST_MOST_ROWS];
    enum st_ending ending;
    bool has_one_title; /* so any other is the next crash's */
    bool is_outermost_first;
    bool may_be_moved;    /* versions differ in whether they move their addresses into the calls */
    bool starts_at_fault; /* no frame of a handler is printed */
    bool ignores_case;
    unsigned longest_gap; /* of lines that it does not know; 0 for the usual number */
};

extern const struct st_log_layout st_log_layouts[];
extern const size_t st_log_layout_count;

/* Call it once for each layout, before any other use. It adds the keywords of its first lines. */
const struct st_log_format *st_layout_prepare(const struct st_log_layout *layout,
                                              struct st_keywords *keywords, uint64_t mask);

/* `marks` is st_marks_in of the line. */
bool st_layout_begins(const struct st_log_format *format, struct st_slice line, uint64_t marks);
