if(NOT TARGET udperf)
  return()
endif()

foreach(part hosts verdict findings html)
  udgram_suite(udperf_${part} ${part}_test.c)
  target_link_libraries(udperf_${part} PRIVATE udperf_parts udgram_internal)
endforeach()

include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)

set(run_cases python3 ${CMAKE_CURRENT_SOURCE_DIR}/mesh_test.py $<TARGET_FILE:udperf>)
add_test(NAME mesh_local COMMAND ${run_cases} Local Trouble)
add_test(NAME mesh_from_hosts COMMAND ${run_cases} Hosts)
add_test(NAME mesh_under_mpirun COMMAND ${run_cases} Launcher)
add_test(NAME mesh_on_two_machines COMMAND ${run_cases} TwoMachines)
add_test(NAME doctor COMMAND ${run_cases} Doctor)
set_tests_properties(mesh_local mesh_from_hosts mesh_under_mpirun mesh_on_two_machines doctor
  PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
set_tests_properties(mesh_from_hosts PROPERTIES LABELS threads)
set_tests_properties(mesh_on_two_machines PROPERTIES LABELS netns)
if(TARGET PkgConfig::PMIX)
  set_tests_properties(mesh_under_mpirun mesh_on_two_machines PROPERTIES
    ENVIRONMENT UDPERF_HAS_PMIX=1)
endif()

udgram_guest_test(mesh_and_doctor_on_verbs --disposable ${run_cases} Local Doctor SoftRoce)
