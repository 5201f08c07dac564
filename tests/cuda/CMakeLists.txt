if(STOKER_CUDA_INCLUDE_DIR)
  stoker_test(codegen stoker_cuda stoker_test_support)
endif()
