#include "cli/command.h"
#include "cli/heap.h"

int main(int argc, char **argv)
{
    st_heap_prepare();
    return st_run_program(argc, argv);
}
