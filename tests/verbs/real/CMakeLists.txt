# The library on a real verbs device, with real trouble.
include(${PROJECT_SOURCE_DIR}/tests/guest/guest.cmake)

add_executable(verbs_real test_stall.c test_foreign.c command.c)
target_link_libraries(verbs_real PRIVATE test_fixture)
target_link_options(verbs_real PRIVATE LINKER:--wrap=ibv_modify_qp)
udgram_guest_test(verbs_real $<TARGET_FILE:verbs_real>)

add_executable(verbs_reach test_reach.c command.c)
target_link_libraries(verbs_reach PRIVATE device_rig)
udgram_guest_test(verbs_reach --disposable $<TARGET_FILE:verbs_reach>)

add_executable(verbs_echo echo.c)
target_link_libraries(verbs_echo PRIVATE udgram_internal)
add_executable(verbs_network test_network.c command.c)
target_link_libraries(verbs_network PRIVATE test_fixture)
udgram_guest_test(verbs_network --pair ${CMAKE_CURRENT_SOURCE_DIR}/with-echo
  $<TARGET_FILE:verbs_echo> $<TARGET_FILE:verbs_network>)

if(TARGET udperf)
  udgram_guest_test(verbs_between_two_guests --pair ${CMAKE_CURRENT_SOURCE_DIR}/verify-pair
    $<TARGET_FILE:udperf>)
endif()
