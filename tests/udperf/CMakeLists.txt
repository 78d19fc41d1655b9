if(NOT TARGET udperf)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)
include(${PROJECT_SOURCE_DIR}/tests/mlx5/mlx5.cmake)

udgram_suite(udperf_unit command_line.c test_limits.c
  test_values.c test_options.c test_accounting.c test_histogram.c test_control.c test_verdict.c)
target_link_libraries(udperf_unit PRIVATE udperf_parts udgram_internal)

set(run ${PROJECT_SOURCE_DIR}/tests/support/run.py ${CMAKE_CURRENT_SOURCE_DIR}
  UDPERF $<TARGET_FILE:udperf>)
foreach(part IN ITEMS traffic formats manners server drill manual netns settings)
  add_test(NAME udperf_${part} COMMAND ${run} test_${part})
  set_tests_properties(udperf_${part} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 300)
endforeach()
set_tests_properties(udperf_traffic PROPERTIES LABELS threads)
set_tests_properties(udperf_netns PROPERTIES LABELS netns)

udgram_mlx5_test(udperf_on_mlx5 --ports ib,ib --planes 2 ${run} test_mlx5)

udgram_guest_test(udperf_traffic_verbs ${run} test_traffic test_verbs)
udgram_guest_test(udperf_drill_verbs ${run} test_drill.OnEitherDevice)
udgram_guest_test(udperf_pair_verbs --pair ${run} test_two_hosts)
