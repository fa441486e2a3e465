# QEMU as a DiffTest reference, for each layout of NEMU's register block.
file(GLOB qemu_sources CONFIGURE_DEPENDS src/tools/trace/qemu_reference/*.c)
list(FILTER qemu_sources EXCLUDE REGEX "/abi\\.c$")
add_library(symtrail_qemu_machine STATIC ${qemu_sources})
target_link_libraries(symtrail_qemu_machine PUBLIC symtrail_tools)

function(symtrail_qemu_reference name xlen register_count)
  set(target symtrail-difftest-${name})
  add_library(${target} MODULE src/tools/trace/qemu_reference/abi.c)
  target_compile_definitions(${target} PRIVATE ST_XLEN=${xlen} ST_REGISTER_COUNT=${register_count})
  target_link_libraries(${target} PRIVATE symtrail_qemu_machine)
  target_link_options(${target} PRIVATE LINKER:--as-needed,--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME difftest-qemu-${name})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/symtrail)
endfunction()

symtrail_qemu_reference(rv32 32 32)
symtrail_qemu_reference(rv32e 32 16)
symtrail_qemu_reference(rv64 64 32)
