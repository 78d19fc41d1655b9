include_guard(GLOBAL)

# By default libibverbs keeps the memory of objects that a vanished device could not destroy, which
# LeakSanitizer would report. Other builds test that default.
function(udgram_allow_cleaning_up name)
  if(UDGRAM_SANITIZE MATCHES address)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT RDMAV_ALLOW_DISASSOC_DESTROY=1)
  endif()
endfunction()

# udgram_mlx5_test(NAME [OPTION...] COMMAND [ARG...]) adds a test that runs COMMAND on the adapter
# model. The options are those of tests/mlx5/run. Give a built program as $<TARGET_FILE:target>.
function(udgram_mlx5_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/run
    --model $<TARGET_FILE_DIR:mlx5_model> ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS mlx5 SKIP_RETURN_CODE 77 TIMEOUT 900)
  udgram_allow_cleaning_up(${name})
endfunction()
