#include "unwind/unwind.h"

void st_put_stop(struct st_buffer *out, const struct st_stop *stop)
{
    /* The address goes between the two parts. */
    static const char *const phrases[][2] = {
        [ST_STOP_NOT_YET] = {"the walk was not finished"},
        [ST_STOP_OUTERMOST] = {"the stack ends here"},
        [ST_STOP_UNMAPPED] = {"no memory is at ", "; the stack may be overwritten"},
        [ST_STOP_NOT_SAVED] = {"the memory at ", " was not saved"},
        [ST_STOP_CUT_OFF] = {"the core is truncated, and lacks the memory at ", ""},
        [ST_STOP_NOT_CODE] = {"the return address ",
                              " is not in code; the stack may be overwritten"},
        [ST_STOP_NO_CALL] = {"the return address ",
                             " follows no call; the stack may be overwritten"},
        [ST_STOP_NO_RULES] = {"the code at ", " has no unwind rules, and neither its instructions "
                                              "nor a frame pointer show its caller"},
        [ST_STOP_BAD_RULES] = {"the unwind rules for ", " are damaged"},
        [ST_STOP_LOST_REGISTER] = {"the unwind rules for ", " need a register that is not known"},
        [ST_STOP_OTHER_STACK] = {"the code at ",
                                 " has switched stacks, and its caller's cannot be reached"},
        [ST_STOP_LOOP] = {"the caller of ", " leads back to an earlier frame"},
        [ST_STOP_TOO_DEEP] = {"the stack is deeper than the limit of 1,048,576 frames"},
    };
    const char *const *phrase = phrases[stop->reason];
    st_put(out, phrase[0]);
    if (phrase[1]) {
        st_put_address(out, stop->address);
        st_put(out, phrase[1]);
    }
}
