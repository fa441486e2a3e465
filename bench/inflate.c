/*
 * inflate FILE OFFSET: inflates the zlib stream there with ISA-L, and does nothing with the result.
 * A stream cannot be split among threads, so no reader of all of it takes less time.
 */
#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    static uint8_t input[64 << 10];
    static uint8_t output[256 << 10];
    static struct inflate_state state;
    int fd = argc == 3 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0 || lseek(fd, strtol(argv[2], NULL, 10), SEEK_SET) < 0) {
        (void)fputs("usage: inflate FILE OFFSET\n", stderr);
        return 2;
    }

    isal_inflate_init(&state);
    state.crc_flag = ISAL_ZLIB;
    while (state.block_state != ISAL_BLOCK_FINISH) {
        if (state.avail_in == 0) {
            ssize_t size = read(fd, input, sizeof input);
            if (size <= 0) {
                return 1;
            }
            state.next_in = input;
            state.avail_in = (uint32_t)size;
        }
        state.next_out = output;
        state.avail_out = sizeof output;
        if (isal_inflate(&state) != ISAL_DECOMP_OK) {
            return 1;
        }
    }
    return 0;
}
