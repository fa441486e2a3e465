# The Python package's extension. pip builds it, through pyproject.toml.
if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
elseif(SYMTRAIL_TESTS AND NOT SYMTRAIL_SANITIZE)
  # Never built here: it gives the linter its flags.
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
  set(only_linted EXCLUDE_FROM_ALL)
endif()
if(NOT Python_Development.Module_FOUND)
  return()
endif()

add_library(symtrail_python MODULE ${only_linted}
  python/native/columns.c python/native/module.c python/native/records.c src/print/normalized.c)
target_link_libraries(symtrail_python PRIVATE symtrail_flags symtrail_static Python::Module)
target_compile_definitions(symtrail_python PRIVATE PY_SSIZE_T_CLEAN Py_LIMITED_API=0x030a0000)
target_link_options(symtrail_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(symtrail_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so)
if(SKBUILD)
  install(TARGETS symtrail_python DESTINATION symtrail COMPONENT python EXCLUDE_FROM_ALL)
endif()
