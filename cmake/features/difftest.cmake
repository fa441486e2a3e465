# QEMU as a DiffTest reference, for each layout of NEMU's register block.
file(GLOB qemu_sources CONFIGURE_DEPENDS src/tools/trace/qemu_reference/*.c)
list(FILTER qemu_sources EXCLUDE REGEX "/abi\\.c$")

# It runs in a simulator, so of the commands' code it gets only these files.
set(target_sources child.c gdb/description.c gdb/link.c gdb/remote.c gdb/rescue.c)
list(TRANSFORM target_sources PREPEND src/target/)
add_library(symtrail_qemu_machine STATIC ${qemu_sources} ${target_sources})
target_compile_options(symtrail_qemu_machine PRIVATE -ffunction-sections -fdata-sections)
target_link_libraries(symtrail_qemu_machine PUBLIC symtrail_flags symtrail_static)

function(symtrail_qemu_reference name xlen register_count)
  set(target symtrail-difftest-${name})
  add_library(${target} MODULE src/tools/trace/qemu_reference/abi.c)
  target_compile_definitions(${target} PRIVATE ST_XLEN=${xlen} ST_REGISTER_COUNT=${register_count})
  target_link_libraries(${target} PRIVATE symtrail_qemu_machine)
  target_link_options(${target} PRIVATE LINKER:--as-needed,--gc-sections,--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME difftest-qemu-${name})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/symtrail)
endfunction()

symtrail_qemu_reference(rv32 32 32)
symtrail_qemu_reference(rv32e 32 16)
symtrail_qemu_reference(rv64 64 32)
