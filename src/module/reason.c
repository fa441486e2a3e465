#include "module/reason.h"

static const struct reason_words {
    const char *key;
    const char *text;
} words[] = {
    [SYMTRAIL_COMPLETE] = {"complete", "complete"},
    [SYMTRAIL_OUTSIDE_FILE] = {"outside_file", "no section of the file has this address"},
    [SYMTRAIL_NO_SYMBOL] = {"no_symbol", "no symbol covers this address"},
    [SYMTRAIL_STRIPPED] = {"stripped", "the file is stripped"},
    [SYMTRAIL_NOT_CODE] = {"not_code", "data, not code"},
    [SYMTRAIL_NO_DEBUG_DATA] = {"no_debug_data", "the file has no debug data"},
    [SYMTRAIL_NOT_IN_DEBUG_DATA] = {"not_in_debug_data", "no debug data covers this code"},
    [SYMTRAIL_BAD_DEBUG_DATA] = {"bad_debug_data", "its debug data is damaged"},
    [SYMTRAIL_NO_LINE] = {"no_line", "the line table omits this address"},
    [SYMTRAIL_NO_INLINES] = {"no_inlines", "the debug data has lines but no function here"},
    [SYMTRAIL_NO_SPLIT_FILE] = {"no_split_file", "its .dwo or .dwp file was not found"},
    [SYMTRAIL_NO_SUPPLEMENT] = {"no_supplement", "the supplementary debug file was not found"},
    [SYMTRAIL_FILE_CHANGED] = {"file_changed", "the file changed while in use"},
    [SYMTRAIL_OUT_OF_MEMORY] = {"out_of_memory", "out of memory"},
    [SYMTRAIL_UNMAPPED] = {"unmapped", "nothing is mapped at this address"},
    [SYMTRAIL_ANONYMOUS] = {"anonymous", "no file is mapped at this address"},
    [SYMTRAIL_MODULE_NOT_FOUND] = {"module_not_found", "the file was not found"},
    [SYMTRAIL_MODULE_MISMATCHED] = {"module_mismatched",
                                    "only another build of the file was found"},
    [SYMTRAIL_MODULE_UNREADABLE] = {"module_unreadable", "the file cannot be read as a program"},
    [SYMTRAIL_JIT] = {"jit", "JIT code has only a name"},
    [SYMTRAIL_KALLSYMS_ONLY] = {"kallsyms_only", "kallsyms has no lines"},
    [SYMTRAIL_NO_LOAD_ADDRESS] = {"no_load_address", "the load address of its file is not known"},
};

enum symtrail_reason st_reason_of_error(const struct st_error *err)
{
    switch (err->code) {
    case ENOMEM:
        return SYMTRAIL_OUT_OF_MEMORY;
    case ENOENT:
        return SYMTRAIL_MODULE_NOT_FOUND;
    case ESTALE:
        return SYMTRAIL_MODULE_MISMATCHED;
    default:
        return SYMTRAIL_MODULE_UNREADABLE;
    }
}

bool st_reason_by_key(struct st_slice key, uint32_t *reason)
{
    for (*reason = 0; *reason < ST_COUNT(words); ++*reason) {
        if (st_slice_is(key, words[*reason].key)) {
            return true;
        }
    }
    return false;
}

const char *st_reason_key(uint32_t reason)
{
    return reason < ST_COUNT(words) ? words[reason].key : "unknown";
}

const char *symtrail_reason_text(uint32_t reason)
{
    return reason < ST_COUNT(words) ? words[reason].text : "unknown reason";
}
