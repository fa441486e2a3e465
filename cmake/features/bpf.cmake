# The profiler's BPF back end: clang compiles the program, and src/profile/libbpf.c embeds it.
# Only libbpf's headers are used here; the library is loaded when a profile is taken.

option(SYMTRAIL_BPF "Build the profiler's BPF back end" ON)
find_program(SYMTRAIL_BPF_CLANG NAMES clang clang-19 clang-18)
find_path(SYMTRAIL_INCLUDE_bpf bpf/libbpf_version.h)

if(NOT SYMTRAIL_BPF)
  return()
elseif(NOT SYMTRAIL_BPF_CLANG OR NOT SYMTRAIL_INCLUDE_bpf)
  message(WARNING "The profiler's BPF back end is left out: it needs clang and libbpf-dev. "
    "`symtrail profile` will use perf_event_open alone.")
  return()
endif()

set(bpf_source ${PROJECT_SOURCE_DIR}/src/profile/bpf/sampler.c)
set(bpf_object ${PROJECT_BINARY_DIR}/sampler.bpf.o)
# For the BPF target clang does not look where the host has <asm/types.h>.
list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE bpf_includes)
add_custom_command(
  OUTPUT ${bpf_object}
  COMMAND ${SYMTRAIL_BPF_CLANG} -target bpf -O2 -g -Wall -Wextra
    "$<$<BOOL:${SYMTRAIL_WERROR}>:-Werror>" -I${PROJECT_SOURCE_DIR}/src ${bpf_includes}
    -idirafter${SYMTRAIL_INCLUDE_bpf} -c ${bpf_source} -o ${bpf_object}
  DEPENDS ${bpf_source} ${PROJECT_SOURCE_DIR}/src/profile/bpf/protocol.h
  COMMAND_EXPAND_LISTS VERBATIM)

target_include_directories(symtrail_tools SYSTEM PRIVATE ${SYMTRAIL_INCLUDE_bpf})
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/profile/libbpf.c PROPERTIES
  COMPILE_DEFINITIONS ST_BPF_OBJECT="${bpf_object}" OBJECT_DEPENDS ${bpf_object})
