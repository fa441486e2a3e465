# The BPF programs of `profile` and `async trace`: clang compiles each, and its loader embeds it.
# Only libbpf's headers are used here; the library is loaded when a program is.

option(SYMTRAIL_BPF "Build the BPF programs" ON)
find_program(SYMTRAIL_BPF_CLANG NAMES clang clang-19 clang-18)
find_path(SYMTRAIL_INCLUDE_bpf bpf/libbpf_version.h)

if(NOT SYMTRAIL_BPF)
  return()
elseif(NOT SYMTRAIL_BPF_CLANG OR NOT SYMTRAIL_INCLUDE_bpf)
  message(WARNING "The BPF programs are left out: they need clang and libbpf-dev. `symtrail profile` "
    "will use perf_event_open alone, and `symtrail async trace` will work only with --remote.")
  return()
endif()

# For the BPF target clang does not look where the host has <asm/types.h>.
list(TRANSFORM CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES PREPEND -idirafter OUTPUT_VARIABLE bpf_includes)

function(symtrail_bpf_program folder name loader)
  set(folder ${PROJECT_SOURCE_DIR}/src/${folder})
  set(object ${PROJECT_BINARY_DIR}/${name}.bpf.o)
  file(GLOB headers CONFIGURE_DEPENDS ${folder}/bpf/*.h)
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${SYMTRAIL_BPF_CLANG} -target bpf -O2 -g -Wall -Wextra
      "$<$<BOOL:${SYMTRAIL_WERROR}>:-Werror>" -I${PROJECT_SOURCE_DIR}/src ${bpf_includes}
      -idirafter${SYMTRAIL_INCLUDE_bpf} -c ${folder}/bpf/${name}.c -o ${object}
    DEPENDS ${folder}/bpf/${name}.c ${headers}
    COMMAND_EXPAND_LISTS VERBATIM)
  set_source_files_properties(${folder}/${loader} PROPERTIES
    COMPILE_DEFINITIONS ST_BPF_OBJECT="${object}" OBJECT_DEPENDS ${object})
endfunction()

symtrail_bpf_program(tools/profile sampler bpf.c)
symtrail_bpf_program(tools/async/tracing poller uprobes.c)
target_include_directories(symtrail_tools SYSTEM PRIVATE ${SYMTRAIL_INCLUDE_bpf})
set_source_files_properties(${PROJECT_SOURCE_DIR}/src/target/libbpf.c PROPERTIES
  COMPILE_DEFINITIONS ST_HAS_LIBBPF)
