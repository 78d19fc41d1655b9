# udgram's direct path and stall evidence, on the real provider.
add_executable(mlx5_direct test_wqes.c test_reset.c test_trust.c)
target_link_libraries(mlx5_direct PRIVATE mlx5_rig udgram_objects)
udgram_mlx5_test(mlx5_direct_ib $<TARGET_FILE:mlx5_direct>)
udgram_mlx5_test(mlx5_direct_roce --ports roce $<TARGET_FILE:mlx5_direct>)
set_property(TEST mlx5_direct_ib APPEND PROPERTY LABELS threads)
