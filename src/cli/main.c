#include "cli/heap.h"
#include "cli/program.h"
#include "io/file.h"

int main(int argc, char **argv)
{
    st_prepare_heap();
    st_allow_many_files(); /* for libraries, perf events and probes */
    return st_run_program(argc, argv);
}
