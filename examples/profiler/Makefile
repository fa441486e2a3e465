# It needs clang, libbpf and an installed libsymtrail.
SYMTRAIL ?= $(shell pkg-config --cflags --libs symtrail)
MACHINE := $(shell uname -m | sed 's/x86_64/x86/; s/aarch64/arm64/; s/riscv64/riscv/')

all: profiler sampler.bpf.o

profiler: profiler.c sample.h
	$(CC) -O2 -g -Wall $< $(SYMTRAIL) -lbpf -o $@

sampler.bpf.o: sampler.bpf.c sample.h
	clang -target bpf -O2 -g -Wall -D__TARGET_ARCH_$(MACHINE) -D__$(shell uname -m)__ \
		-idirafter /usr/include/$(shell $(CC) -dumpmachine) -c $< -o $@
