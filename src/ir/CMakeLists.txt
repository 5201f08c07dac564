stoker_layer(ir stoker_base)
