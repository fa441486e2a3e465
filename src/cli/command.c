#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/must.h"
#include "io/escape.h"
#include "io/overwrite.h"

#define LONGEST_MESSAGE (4 * ST_KIB)

struct st_cli_resource {
    void *object;
    void (*release)(void *object);
};

/* With `cli`, it points to the command's help. */
static void say(const struct st_cli *cli, const char *format, va_list args)
{
    char message[LONGEST_MESSAGE];
    (void)vsnprintf(message, sizeof message, format, args);

    ST_CLEANUP(st_buffer_free) struct st_buffer line = {0};
    struct st_error ignored;
    st_put(&line, "symtrail: ");
    st_put_printable(&line, st_slice_of(message));
    if (cli) {
        const char *name = cli->command->name;
        st_put_format(&line, "; see 'symtrail %s%s--help'", name, *name ? " " : "");
    }
    st_put_char(&line, '\n');
    if (!st_buffer_flush(&line, STDERR_FILENO, &ignored) && line.failed) {
        (void)fputs("symtrail: out of memory\n", stderr);
    }
}

void st_cli_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(NULL, format, args);
    va_end(args);
}

void st_cli_say_warning(void *context, const char *message)
{
    (void)context;
    st_cli_say("warning: %s", message);
}

static bool stop(struct st_cli *cli, enum st_exit exit_code)
{
    cli->exit_code = exit_code;
    cli->has_stopped = true;
    return false;
}

bool st_cli_usage(struct st_cli *cli, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    say(cli, format, args);
    va_end(args);
    return stop(cli, cli->command->has_no_usage_status ? ST_EXIT_FAILED : ST_EXIT_USAGE);
}

bool st_cli_fail(struct st_cli *cli)
{
    st_cli_say("%s", cli->err.message);
    return stop(cli, ST_EXIT_FAILED);
}

static bool flush(struct st_cli *cli)
{
    return st_cli_open_output(cli) && (st_buffer_flush(&cli->out, cli->output.fd, &cli->err) ||
                                       st_fail_in(&cli->err, "%s", cli->output.name));
}

bool st_cli_show(struct st_cli *cli, const char *text)
{
    cli->common.output = NULL;
    st_put(&cli->out, text);
    return flush(cli) && stop(cli, ST_EXIT_DONE);
}

void st_cli_own(struct st_cli *cli, void *object, void (*release)(void *object))
{
    st_vec_add(&cli->resources, (struct st_cli_resource){object, release});
}

void *st_cli_keep(struct st_cli *cli, void *memory)
{
    st_cli_own(cli, st_must(memory), free);
    return memory;
}

bool st_cli_spares(struct st_cli *cli, const char *input)
{
    struct stat written;
    struct stat kept;
    if (input && cli->common.output && stat(cli->common.output, &written) == 0 &&
        stat(input, &kept) == 0 && S_ISREG(kept.st_mode) && st_is_same_file(&written, &kept)) {
        return st_cli_usage(cli, "-o would replace the input %s", input);
    }
    return true;
}

bool st_cli_spares_all(struct st_cli *cli, const char *const *inputs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!st_cli_spares(cli, inputs[i])) {
            return false;
        }
    }
    return true;
}

bool st_cli_open_output(struct st_cli *cli)
{
    return cli->output.name || st_output_open(&cli->output, cli->common.output, &cli->err);
}

bool st_cli_finish(struct st_cli *cli)
{
    return flush(cli) && st_output_finish(&cli->output, &cli->err);
}

enum st_exit st_cli_run(struct st_cli *cli, bool (*run)(struct st_cli *cli))
{
    if (!run(cli) && !cli->has_stopped) {
        st_cli_fail(cli);
    }

    st_output_discard(&cli->output);
    st_buffer_free(&cli->out);
    for (size_t i = cli->resources.count; i-- > 0;) {
        cli->resources.items[i].release(cli->resources.items[i].object);
    }
    st_vec_free(&cli->resources);
    symtrail_free(cli->symbolizer);
    st_arguments_free(&cli->expanded);
    return cli->exit_code;
}
