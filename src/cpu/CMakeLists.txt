find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(dnnl REQUIRED)
find_package(hwy REQUIRED)
stoker_layer(cpu stoker_program DNNL::dnnl hwy::hwy OpenMP::OpenMP_CXX)
