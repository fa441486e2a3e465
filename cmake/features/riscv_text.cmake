# Shows the RISC-V decoder's work to the tests that compare it with llvm-mc's.
if(SYMTRAIL_TESTS)
  add_executable(riscv_text tests/internal/riscv_text.c)
  target_link_libraries(riscv_text PRIVATE symtrail_tools)
  set_target_properties(riscv_text PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests/internal)
endif()
