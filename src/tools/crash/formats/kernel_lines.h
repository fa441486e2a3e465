/* The lines that a kernel's reports are made of, on any machine. */
#pragma once

#include "tools/crash/log/pattern.h"

enum st_kernel_location_kind {
    ST_KERNEL_RETURN,
    ST_KERNEL_EXACT,  /* the place of a fault or an interrupt */
    ST_KERNEL_GUESS,  /* found on the stack, but not in the call chain */
    ST_KERNEL_REMARK, /* no frame: a register, or a place that a sentence speaks of */
};

/* "drv_read+0x1a/0x40 [drv]", with what the rest of its line says of it. */
struct st_kernel_location {
    enum st_kernel_location_kind kind;
    struct st_slice symbol; /* empty for an address that has none; it is then in `offset` */
    uint64_t offset;
    uint64_t size;
    struct st_slice module;
    struct st_slice build_id;
    struct st_slice callee; /* 32-bit Arm names it on each line */
};

bool st_parse_kernel_location(struct st_slice line, struct st_kernel_location *location);

enum st_kernel_title_kind {
    ST_KERNEL_REPORT,
    ST_KERNEL_OOPS,      /* "Oops: 0002 [#1]", which may follow a title that says more */
    ST_KERNEL_AFTERMATH, /* a panic because of the report before it */
};

struct st_kernel_title {
    enum st_kernel_title_kind kind;
    struct st_slice text;
    uint64_t oops_count;
};

bool st_parse_kernel_title(struct st_slice line, struct st_kernel_title *title);

/* The task that a line names, if it is a title or one that describes a task. */
bool st_parse_kernel_task(struct st_slice line, uint64_t *pid, struct st_slice *name);

/* The line without the prefixes of printk and syslog. */
struct st_slice st_kernel_message(struct st_slice line);
