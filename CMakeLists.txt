cmake_minimum_required(VERSION 3.16)
project(symtrail VERSION 0.1.0 LANGUAGES C)

include(GNUInstallDirs)
include(cmake/Flags.cmake)
include(cmake/Dependencies.cmake)

option(SYMTRAIL_STATIC_CODECS "Link zstd and xz into the program, which starts it sooner" ON)
option(SYMTRAIL_TESTS "Build the tests, the examples and the benchmark's drivers" OFF)

# The C files in and below the named folders of src/.
function(symtrail_sources result)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/src/\\1/*.c")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# The library.
symtrail_sources(core_sources base io arch table demangle formats procfs locate module symbolize
  unwind)
list(FILTER core_sources EXCLUDE REGEX /base/must\\.c$)
add_library(symtrail_objects OBJECT ${core_sources})
target_link_libraries(symtrail_objects PUBLIC symtrail_flags ${SYMTRAIL_LIBRARIES})

add_library(symtrail_static STATIC $<TARGET_OBJECTS:symtrail_objects>)
add_library(symtrail_shared SHARED $<TARGET_OBJECTS:symtrail_objects>)
foreach(library symtrail_static symtrail_shared)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${SYMTRAIL_LIBRARIES})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME symtrail)
endforeach()

set(exports ${PROJECT_SOURCE_DIR}/src/symbolize/exports.map)
target_link_options(symtrail_shared PRIVATE LINKER:--version-script=${exports})
set_target_properties(symtrail_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})

# What the commands are made of.
symtrail_sources(tool_sources print target rust frames profile_data tools)
list(FILTER tool_sources EXCLUDE REGEX "/(bpf|runtime|plugin|reference)/[^/]*$")
add_library(symtrail_tools STATIC ${tool_sources} src/base/must.c)
target_link_libraries(symtrail_tools PUBLIC symtrail_flags symtrail_static)
if(SYMTRAIL_LIB_jansson)
  target_link_libraries(symtrail_tools PUBLIC ${SYMTRAIL_LIB_jansson})
endif()

# The program. Each file under cli/commands is a command: trace/show.c defines st_command_trace_show.
symtrail_sources(cli_sources cli)
add_executable(symtrail ${cli_sources})

symtrail_sources(commands cli/commands)
list(TRANSFORM commands REPLACE ".*/cli/commands/(.+)\\.c" "COMMAND(\\1)")
list(TRANSFORM commands REPLACE "/" "_")
list(JOIN commands "\n" commands)
file(GENERATE OUTPUT generated/commands.inc CONTENT "${commands}\n")
target_include_directories(symtrail PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(symtrail PRIVATE symtrail_tools)
if(SYMTRAIL_STATIC_CODECS AND SYMTRAIL_ARCHIVE_zstd AND SYMTRAIL_ARCHIVE_lzma)
  target_link_libraries(symtrail PRIVATE
    symtrail_static ${SYMTRAIL_ARCHIVE_zstd} ${SYMTRAIL_ARCHIVE_lzma})
  target_link_options(symtrail PRIVATE LINKER:--as-needed)
endif()

# What single features add: links, embedded files, more programs.
file(GLOB features CONFIGURE_DEPENDS cmake/features/*.cmake)
foreach(feature ${features})
  include(${feature})
endforeach()

include(packaging/Install.cmake)

if(SYMTRAIL_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
