/* C++, Rust, D and Ada names, by way of libiberty. */
#pragma once

#include "base/buffer.h"

/* A longer mangled name, or one that would expand further, is left as it is. */
#define ST_MAX_MANGLED (64 * ST_KIB)
#define ST_MAX_DEMANGLED ST_MIB

struct st_demangling {
    int style;      /* 0 for none; otherwise from st_demangling_style */
    bool gnu_limit; /* leave C++ names above 1,024 bytes alone, as GNU's tools do by default */
    bool takes_d_and_ada; /* with the style "auto", which in GNU's tools does not */
    bool is_ada;          /* the name is known to be Ada's; see module/ada.h */
};

/* Sets *style from a name that GNU's --demangle takes, such as "auto". False if it is unknown. */
bool st_demangling_style(const char *name, int *style);

/* C++, Rust and D, told apart by each name; and Ada where that is known. */
struct st_demangling st_demangling_default(void);

/* A quick test: false for nearly every name that st_demangle would leave alone. */
bool st_may_be_mangled(const struct st_demangling *how, struct st_slice name);

/* Whether a name has the prefix of a C++ or Rust linkage name. */
ST_INLINE bool st_has_mangled_prefix(struct st_slice name)
{
    return st_slice_starts(name, "_Z") || st_slice_starts(name, "_R");
}

/* Appends the demangled name. If the name is not mangled, appends nothing and returns false. */
bool st_demangle(const struct st_demangling *how, struct st_slice name, struct st_buffer *out);
