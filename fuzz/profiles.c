/* Stored profiles, through each writer. */
#include "profile_data/formats.h"
#include "target.h"

void fuzz_profile(const struct fuzz_input *input)
{
    if (input->choice <= ST_PROFILE_FIREFOX) {
        fuzz_command("profile", "--no-symbolize", "--sysroot=empty", "--input", input->path,
                     "--format", st_profile_formats[input->choice], NULL);
    } else {
        fuzz_command("profile", "--no-symbolize", "--sysroot=empty", "--input", input->path,
                     "--diff", input->path, "--format", input->choice % 2 ? "svg" : "text", NULL);
    }
}
