// usage: Vpicorv32 IMAGE ELF TRACE. PicoRV32 with the UART and the exit device of QEMU's virt
// machine. The two .inc files are cut from the manual.
#include <symtrail/trace.h>

#include <cstring>
#include <fstream>

#include "Vpicorv32.h"

static const uint32_t RAM_BASE = 0x80000000, RAM_SIZE = 1 << 20;
static const uint32_t UART = 0x10000000, EXIT_DEVICE = 0x100000;
static char ram[RAM_SIZE];
static uint32_t x[32];
static int exit_status = -1;

static bool is_device(uint32_t address)
{
    return address < RAM_BASE;
}

static void serve_memory(Vpicorv32 *top)
{
    top->mem_ready = top->mem_valid && !top->mem_ready;
    if (!top->mem_ready) {
        return;
    }
    if (top->mem_addr == UART) {
        putchar(top->mem_wdata & 0xff);
    } else if (top->mem_addr == EXIT_DEVICE) {
        exit_status = top->mem_wdata >> 16;
    } else {
        char *word = ram + top->mem_addr % RAM_SIZE;
        memcpy(&top->mem_rdata, word, 4);
        for (int i = 0; i < 4; i++) {
            word[i] = top->mem_wstrb >> i & 1 ? top->mem_wdata >> 8 * i : word[i];
        }
    }
}

static void run(Vpicorv32 *top, symtrail_trace *trace, symtrail_difftest *diff)
{
    for (int cycle = 0; exit_status < 0 && !top->trap; cycle++) {
        top->resetn = cycle > 4;
        top->clk = 0;
        top->eval();
        top->clk = 1;
        top->eval();
        serve_memory(top);
#include "trace.inc"
#include "difftest.inc"
    }
}

int main(int argc, char **argv)
{
    Verilated::commandArgs(argc, argv);
    std::ifstream image(argv[1], std::ios::binary);
    image.read(ram, RAM_SIZE);

    const char *elves[] = {argv[2], nullptr};
    symtrail_trace_options of_trace = {sizeof of_trace};
    of_trace.elf_paths = elves;
    of_trace.output_path = argv[3];
    symtrail_difftest_options of_diff = {sizeof of_diff, nullptr, x, RAM_BASE, 32};
    of_diff.flags = SYMTRAIL_DIFFTEST_STORES;

    symtrail_error error;
    symtrail_trace *trace = symtrail_trace_open(&of_trace, &error);
    symtrail_difftest *diff = trace ? symtrail_difftest_open(&of_diff, &error) : nullptr;
    if (!diff) {
        puts(error.message);
        return 2;
    }
    symtrail_difftest_copy(diff, RAM_BASE, ram, image.gcount());

    Vpicorv32 top;
    run(&top, trace, diff);
    symtrail_difftest_close(diff);
    return !symtrail_trace_close(trace, &error) ? 2 : exit_status != 0;
}
