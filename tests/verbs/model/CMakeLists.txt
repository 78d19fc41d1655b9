# The device on the real mlx5 provider, over the ConnectX model.
include(${PROJECT_SOURCE_DIR}/tests/mlx5/mlx5.cmake)

add_executable(verbs_model test_queues.c)
target_link_libraries(verbs_model PRIVATE device_rig mlx5_control)
udgram_mlx5_test(verbs_model_ib $<TARGET_FILE:verbs_model>)
udgram_mlx5_test(verbs_model_roce --ports roce --mtu 1024 $<TARGET_FILE:verbs_model>)
