option(UDGRAM_FUZZ "Link the fuzz targets with libFuzzer, as tests/fuzz/run does" OFF)

# udgram_fuzzer(NAME LIBRARY...) builds NAME.c as fuzz_NAME. Without libFuzzer it is a test that
# replays the corpus, so that the target keeps building and what it once found stays fixed.
function(udgram_fuzzer name)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN} udgram_internal)
  if(UDGRAM_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE replay.c)
    file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
    add_test(NAME fuzz_corpus_${name} COMMAND fuzz_${name} ${corpus})
  endif()
endfunction()

udgram_fuzzer(fault_spec)
udgram_fuzzer(listener sim_model)
udgram_fuzzer(packets sim_model)
udgram_fuzzer(private_data)
if(TARGET udperf_parts)
  udgram_fuzzer(control udperf_parts)
  udgram_fuzzer(hosts udperf_parts)
endif()
