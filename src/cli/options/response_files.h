/* Arguments of the form @FILE, as GNU's and LLVM's tools take them. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* A zeroed one is empty. */
struct st_arguments {
    ST_VEC(char *) words; /* NULL follows the last */
};

/*
 * Copies argv, with each readable @FILE replaced by the words in it, which may be quoted. The words
 * of `defaults`, which may be NULL, go before the other arguments.
 */
bool st_arguments_expand(struct st_arguments *out, const char *defaults, int argc, char **argv,
                         struct st_error *err);
void st_arguments_free(struct st_arguments *arguments);
