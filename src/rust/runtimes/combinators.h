/* The futures and macros of tokio, futures-util and futures-lite that poll other futures. */
#pragma once

#include "base/cursor.h"

/* When a future may drop those that it awaits. */
enum st_drop_policy {
    ST_DROPS_UNKNOWN,
    ST_DROPS_ANY_TIME,  /* it may have other ways to wake, and drop them then */
    ST_DROPS_ON_FIRST,  /* only they wake it, and it may drop them all once one is done */
    ST_DROPS_WHEN_DONE, /* it keeps each until that is done */
};

/* `macro_file` is that of the macro which awaits the future, or NULL. */
enum st_drop_policy st_drop_policy_of(const char *type_name, const char *macro_file);
