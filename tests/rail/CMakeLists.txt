# One rail on the simulated adapter, with no peers and no endpoint.
file(GLOB rail_sources CONFIGURE_DEPENDS *.c)
udgram_suite(rail ${rail_sources})
target_link_libraries(rail PRIVATE sim_model)
