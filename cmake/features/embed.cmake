# Builds the scripts and style sheets of src/, and the files that `trace blame` compiles, into the
# tools. For src/profile_data/flame.js, a C file says
#
#   static const unsigned char script[] = {
#   #include "profile_data/flame.js.inc"
#   };
#
# and has the file's bytes, with a NUL after them.

set(embedded ${PROJECT_BINARY_DIR}/generated)
file(GLOB_RECURSE pages CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src
  ${PROJECT_SOURCE_DIR}/src/*.js ${PROJECT_SOURCE_DIR}/src/*.css
  ${PROJECT_SOURCE_DIR}/src/tools/trace/blame/runtime/*)
foreach(page ${pages})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${page})
  file(READ ${PROJECT_SOURCE_DIR}/src/${page} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  file(GENERATE OUTPUT ${embedded}/${page}.inc CONTENT "${bytes}0\n")
endforeach()
target_include_directories(symtrail_tools PRIVATE ${embedded})
