stoker_test(tensorrt engine_test_support nvonnxparser nvparsers nvinfer_plugin)

# The samples' helpers need the CUDA runtime, which works as far as they do without a GPU.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  target_sources(tensorrt_test PRIVATE samples/buffers_test.cc)
  target_link_libraries(tensorrt_test PRIVATE CUDA::cudart_static)
endif()
