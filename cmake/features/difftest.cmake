# The model as a DiffTest reference with NEMU's ABI, for each layout of NEMU's register block.

function(symtrail_difftest_reference name xlen register_count)
  set(target symtrail-difftest-${name})
  add_library(${target} MODULE src/tools/trace/reference/abi.c)
  target_compile_definitions(${target} PRIVATE ST_XLEN=${xlen} ST_GPR_COUNT=${register_count})
  target_link_libraries(${target} PRIVATE symtrail_flags symtrail_trace_static)
  target_link_options(${target} PRIVATE LINKER:--as-needed,--gc-sections,--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME difftest-${name})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/symtrail)
endfunction()

symtrail_difftest_reference(rv32 32 32)
symtrail_difftest_reference(rv32e 32 16)
symtrail_difftest_reference(rv64 64 32)
