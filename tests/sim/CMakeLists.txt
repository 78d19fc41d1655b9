# The simulated world, which the packet fuzzer runs in too.
file(GLOB model_sources CONFIGURE_DEPENDS hardware/*.c software/*.c)
add_library(sim_model STATIC world.c cluster.c ${model_sources})
target_link_libraries(sim_model PUBLIC udgram_internal)

add_executable(simulate main.c schedule.c draw.c)
target_link_libraries(simulate PRIVATE sim_model)
add_test(NAME sim_random_schedules COMMAND simulate 2000)
set_tests_properties(sim_random_schedules PROPERTIES TIMEOUT 600)

file(GLOB scenario_sources CONFIGURE_DEPENDS scenarios/*.c)
udgram_suite(sim_scenarios ${scenario_sources})
target_link_libraries(sim_scenarios PRIVATE sim_model)
