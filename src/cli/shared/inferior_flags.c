#include "cli/shared/inferior_flags.h"

#include <sys/wait.h>

#include "base/clock.h"

#define LONGEST_SECONDS 1e9

bool st_cli_seconds(const char *command, const char *flag, const char *text, uint64_t *ns)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= 0.001 && seconds <= LONGEST_SECONDS)) {
        st_cli_usage(command, "%s takes seconds, such as 10 or 0.5, not '%s'", flag, text);
        return false;
    }
    *ns = (uint64_t)(seconds * ST_NS_PER_SECOND);
    return true;
}

void st_cli_say_status(const char *program, int status)
{
    if (status < 0) {
        st_cli_say("%s is still running", program);
    } else if (WIFSIGNALED(status)) {
        st_cli_say("%s was ended by signal %d (%s)", program, WTERMSIG(status),
                   strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0) {
        st_cli_say("%s exited with status %d", program, WEXITSTATUS(status));
    }
}
