# An archive, so that a test links only the parts that it uses and can stand in for others.
add_library(udgram_internal STATIC $<TARGET_OBJECTS:udgram_objects>)
target_link_libraries(udgram_internal PUBLIC udgram_objects_usage udgram::ev)

add_library(test_runner STATIC support/runner.c)
target_include_directories(test_runner PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(test_runner PUBLIC udgram::cunit)

# udgram_suite(NAME SOURCE...) builds a CUnit program and runs it as the test NAME.
function(udgram_suite name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE test_runner udgram_internal)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300)
endfunction()

# udgram_needs_release(TEST...) builds the first release before these tests. They find its udperf,
# examples/ and libudgram.so.0 in $UDGRAM_TEST_RELEASE, and must exit 77 if that folder is missing.
set(release_folder ${PROJECT_BINARY_DIR}/tests/compat/release)
function(udgram_needs_release)
  set_tests_properties(${ARGN} PROPERTIES SKIP_RETURN_CODE 77)
  set_property(TEST ${ARGN} APPEND PROPERTY FIXTURES_REQUIRED release)
  set_property(TEST ${ARGN} APPEND PROPERTY LABELS release-only)
  set_property(TEST ${ARGN} APPEND PROPERTY ENVIRONMENT UDGRAM_TEST_RELEASE=${release_folder})
endfunction()

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
