stoker_layer(engine stoker_import stoker_cpu stoker_cuda)
