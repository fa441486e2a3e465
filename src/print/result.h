/* The result of one address, as text for people and as JSON. */
#pragma once

#include "io/json.h"
#include "symbolize/result.h"

/*
 * One line for each frame, innermost first:
 *
 *     0x1262: rotate at src/mix.h:14:10
 *       inlined in checksum+0x22 at src/util.c:17:16
 */
void st_put_result_text(struct st_buffer *out, uint64_t address,
                        const struct symtrail_result *result, bool with_module);

/* One object, with no newline after it. */
void st_put_result_json(struct st_buffer *out, uint64_t address,
                        const struct symtrail_result *result);

/* The keys of that object, for a caller that adds its own. */
void st_json_result_keys(struct st_json *json, uint64_t address,
                         const struct symtrail_result *result);
