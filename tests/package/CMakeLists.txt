add_test(NAME source_rules COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_source.py)
set_tests_properties(source_rules PROPERTIES LABELS release-only)

# An instrumented library is not what anyone installs.
find_program(DPKG_DEB dpkg-deb)
if(UDGRAM_SANITIZE OR UDGRAM_COVERAGE OR NOT UDGRAM_INSTALL OR NOT TARGET udperf OR NOT DPKG_DEB)
  return()
endif()

add_test(NAME package_builds WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
  COMMAND ${CMAKE_CPACK_COMMAND} -B ${CMAKE_CURRENT_BINARY_DIR} -D CPACK_DEBIAN_FILE_NAME=udgram.deb)
set_tests_properties(package_builds PROPERTIES FIXTURES_SETUP package TIMEOUT 300)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS check)
file(STRINGS check functions REGEX "^test_.*\\(\\) {$")
foreach(line IN LISTS functions)
  string(REGEX REPLACE "^test_(.*)\\(.*" "\\1" name "${line}")
  add_test(NAME package_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check udgram.deb ${name})
  set_tests_properties(package_${name} PROPERTIES
    FIXTURES_REQUIRED package ENVIRONMENT CC=${CMAKE_C_COMPILER} TIMEOUT 300)
endforeach()
