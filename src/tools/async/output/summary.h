/* Writing a trace's summary by function. Both do nothing for NULL. */
#pragma once

#include "io/json.h"
#include "tools/async/summary.h"

/* A blank line and a table. Paths below `folder` are shown from there. */
void st_async_put_summary(struct st_buffer *out, const struct st_async_summary *summary,
                          struct st_slice folder);

/* The member "summary" of the object that is open. */
void st_async_put_summary_json(struct st_json *json, const struct st_async_summary *summary);
