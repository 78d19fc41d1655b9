# PMIx lets `udperf mesh` run under mpirun or Slurm. Without it, --hosts and --local still work.
option(UDGRAM_WITH_PMIX "Let udperf mesh run under a PMIx launcher, if PMIx is installed" ON)
if(UDGRAM_WITH_PMIX)
  find_package(PkgConfig QUIET)
  find_library(UDGRAM_LIBEVENT event_core)
  if(PKG_CONFIG_FOUND AND UDGRAM_LIBEVENT)
    pkg_check_modules(PMIX QUIET IMPORTED_TARGET GLOBAL pmix)
  endif()
endif()
if(TARGET PkgConfig::PMIX)
  target_compile_definitions(udperf_parts PRIVATE UDPERF_HAVE_PMIX)
  target_link_libraries(udperf_parts PRIVATE PkgConfig::PMIX)
  # libev exports look-alikes of libevent's functions, and PMIx crashes if it binds to those. The
  # loader takes the first definition that it finds, so the real ones go first.
  target_link_options(udperf_parts INTERFACE
    "LINKER:--push-state,--no-as-needed,${UDGRAM_LIBEVENT},--pop-state")
else()
  message(STATUS "udperf mesh is built without PMIx (libpmix-dev): no mpirun or Slurm")
endif()
