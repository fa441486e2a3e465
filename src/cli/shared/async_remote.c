#include "cli/shared/async_remote.h"

#include <unistd.h>

#include "base/scan.h"

static bool take_settings(struct st_slice in, struct st_session_program *program)
{
    while (in.length) {
        struct st_slice setting = st_scan_until(&in, ',');
        bool is_satp = st_scan_literal(&setting, "satp=");
        bool is_bias = !is_satp && st_scan_literal(&setting, "bias=");
        bool is_negative = is_bias && st_scan_literal(&setting, "-");
        uint64_t value;
        if (!(is_satp || is_bias) || !st_scan_hex(&setting, &value) || setting.length) {
            return false;
        }
        program->has_satp |= is_satp;
        *(is_satp ? &program->satp : &program->bias) = is_negative ? -value : value;
    }
    return true;
}

bool st_remote_take_programs(const struct st_command_line *line, const char *const *exes,
                             size_t count, struct st_remote *remote)
{
    if (count == 0 || count > ST_COUNT(remote->programs)) {
        st_cli_usage(line->command,
                     "--remote needs --exe for the kernel and for each user program");
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct st_session_program *program = &remote->programs[remote->program_count++];
        char *comma = strchr(st_base_name(st_slice_of(exes[i])).text, ',');
        *program = (struct st_session_program){exes[i]};
        if (comma && strchr(comma, '=') && access(exes[i], F_OK) != 0) {
            if (!take_settings(st_slice_of(comma + 1), program)) {
                st_cli_usage(line->command, "%s: only ,bias=HEX and ,satp=HEX may follow the path",
                             exes[i]);
                return false;
            }
            *comma = '\0';
        }
    }
    return true;
}
