# How our own code is compiled: link symtrail_flags to get it.

option(SYMTRAIL_WERROR "Treat warnings as errors" OFF)
set(SYMTRAIL_SANITIZE "" CACHE STRING "A value for -fsanitize, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(symtrail_flags INTERFACE)
target_include_directories(symtrail_flags INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(symtrail_flags INTERFACE
  _GNU_SOURCE _FILE_OFFSET_BITS=64 HAVE_DECL_BASENAME=1 ST_VERSION="${PROJECT_VERSION}")
target_compile_options(symtrail_flags INTERFACE
  -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wno-format-nonliteral -Wmissing-prototypes
  -Wstrict-prototypes -Wvla -Wno-missing-field-initializers $<$<BOOL:${SYMTRAIL_WERROR}>:-Werror>)

if(SYMTRAIL_SANITIZE)
  add_compile_options(-fsanitize=${SYMTRAIL_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SYMTRAIL_SANITIZE})
  if(SYMTRAIL_SANITIZE MATCHES thread)
    add_compile_definitions(ST_THREAD_SANITIZER)
  endif()
endif()
