/* Private to trace/logs: finding out early that the program's ELF file is another build. */
#pragma once

#include "tools/trace/format.h"
#include "tools/trace/logs/events.h"

/* A log without bits takes them from the program, so only its steps can show a wrong program. */
void st_log_check_step(const struct st_trace_source *source, uint64_t from, uint32_t bits,
                       uint64_t pc);

/* Shows the program the first events, before any is named. */
void st_log_preview(const struct st_trace_source *source, const struct st_log_events *events);

/* Takes from the events that are held what a file gave them that has since been refused. */
void st_log_drop_refused_bits(struct st_trace_source *source, struct st_log_events *events);
