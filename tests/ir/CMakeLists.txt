find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)
stoker_test(ir stoker_ir ${RAPIDCHECK_LIBRARY})
