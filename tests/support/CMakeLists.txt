# Endpoints and devices on whichever back end the environment names. Link it beside test_runner.
add_library(test_fixture STATIC fabric.c node.c)
target_link_libraries(test_fixture PUBLIC test_runner udgram_internal)
