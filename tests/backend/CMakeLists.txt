stoker_test(backend stoker_cpu stoker_cuda)
