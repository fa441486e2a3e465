#include "target/libbpf.h"

#ifdef ST_HAS_LIBBPF

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <dlfcn.h>

#define LIBRARY "libbpf.so.1"

bool st_libbpf_load(struct st_libbpf *lib, struct st_error *err)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    __typeof__(libbpf_set_print) *set_print = library ? dlsym(library, "libbpf_set_print") : NULL;
    bool ok = set_print != NULL;

#define FIND(result, name, ...) ok = ok && (lib->name = (__typeof__(name) *)dlsym(library, #name));
    ST_LIBBPF_FUNCTIONS(FIND)
#undef FIND

    if (!ok) {
        return st_fail_as(err, ENOENT, "BPF needs libbpf 1.0 or later: %s", dlerror());
    }
    set_print(NULL);
    return true;
}

#else

bool st_libbpf_load(struct st_libbpf *lib, struct st_error *err)
{
    (void)lib;
    return st_fail_as(err, ENOTSUP, "this build has no BPF back end, which takes clang and libbpf");
}

#endif
