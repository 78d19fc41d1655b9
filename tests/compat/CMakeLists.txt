if(TARGET udperf)
  add_test(NAME compat_reports COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_reports.py)
  set_tests_properties(compat_reports PROPERTIES LABELS release-only TIMEOUT 300 ENVIRONMENT
    "UDPERF=$<TARGET_FILE:udperf>;PRINT_SAMPLES=$<TARGET_FILE:base_print_samples>")
endif()

# The baseline is gcc's description of a 64-bit build.
if(UDGRAM_SANITIZE OR NOT CMAKE_C_COMPILER_ID STREQUAL "GNU" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  return()
endif()

# The same library without link-time optimisation, whose debug information abidw misreads.
add_library(abi_subject SHARED $<TARGET_OBJECTS:udgram_objects>)
target_link_libraries(abi_subject PRIVATE udgram_objects_usage)
get_target_property(soversion udgram SOVERSION)
set_target_properties(abi_subject PROPERTIES OUTPUT_NAME udgram SOVERSION ${soversion})
target_link_options(abi_subject PRIVATE $<TARGET_PROPERTY:udgram,LINK_OPTIONS>)

set(abi python3 ${CMAKE_CURRENT_SOURCE_DIR}/abi.py)
add_test(NAME compat_abi COMMAND ${abi} check $<TARGET_FILE:abi_subject>)
add_custom_target(abi-baseline COMMAND ${abi} update $<TARGET_FILE:abi_subject> DEPENDS abi_subject)
