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

file(GLOB parts CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
