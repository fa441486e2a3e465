/* Which files go into `analyze`, and where their results go. */
#pragma once

#include "base/path.h"
#include "tools/crash/asys/analyze.h"
#include "tools/crash/inputs.h"

/*
 * Lists the request's file, or those in its folder whose names begin with the mode's. From
 * *name_at on, an input's path is also that of its result in the output folder.
 */
bool st_asys_list_inputs(const struct st_analyze_request *request, struct st_inputs *inputs,
                         size_t *name_at, struct st_error *err);

/* Makes OUTPUT/asys_output_TIMESTAMP, which no earlier run has. */
bool st_asys_make_folder(const struct st_analyze_request *request, struct st_path *folder,
                         struct st_error *err);

/* Writes FOLDER/NAME whole or not at all, and makes the folders in NAME. */
bool st_asys_write(const char *folder, const char *name, struct st_slice content, mode_t mode,
                   struct st_error *err);
