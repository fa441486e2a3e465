/*
 * lockstep REFERENCE.so IMAGE STEPS
 *
 * Does with an RV32 reference what NEMU does after each instruction: one step, and a read of the
 * registers. Prints the processor time of a step in ns, and a checksum of all that it read.
 */
#include <dlfcn.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define BASE 0x80000000U
#define PC 32

static double processor_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

int main(int argc, char **argv)
{
    static uint8_t image[1 << 20];
    void *library = argc == 4 ? dlopen(argv[1], RTLD_NOW) : NULL;
    FILE *file = library ? fopen(argv[2], "rb") : NULL;
    if (!file) {
        fprintf(stderr, "lockstep: %s\n", dlerror() ?: "give a reference, an image and a count");
        return 2;
    }
    size_t size = fread(image, 1, sizeof image, file);
    fclose(file);

    void (*init)(int) = dlsym(library, "difftest_init");
    void (*copy_memory)(uint32_t, void *, size_t, bool) = dlsym(library, "difftest_memcpy");
    void (*copy_registers)(void *, bool) = dlsym(library, "difftest_regcpy");
    void (*execute)(uint64_t) = dlsym(library, "difftest_exec");
    uint32_t block[PC + 1] = {[PC] = BASE};
    init(0);
    copy_memory(BASE, image, size, true);
    copy_registers(block, true);

    uint64_t steps = strtoull(argv[3], NULL, 10);
    uint64_t checksum = 0;
    double start = processor_ns();
    for (uint64_t i = 0; i < steps; i++) {
        execute(1);
        copy_registers(block, false);
        checksum = checksum * 3 + block[PC] + block[i % PC];
    }
    printf("%.2f %" PRIx64 "\n", (processor_ns() - start) / (double)steps, checksum);
    return 0;
}
