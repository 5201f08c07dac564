add_executable(classify classify.cc)
target_link_libraries(classify PRIVATE Stoker::stoker)

# TensorRT's programs call the CUDA runtime themselves.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  foreach(version 7 10)
    add_executable(tensorrt${version} tensorrt/version${version}.cc)
    target_compile_definitions(tensorrt${version} PRIVATE NV_TENSORRT_MAJOR=${version})
    target_link_libraries(tensorrt${version} PRIVATE nvonnxparser CUDA::cudart_static)
    set_target_properties(tensorrt${version} PROPERTIES CXX_STANDARD 14)
  endforeach()
endif()
