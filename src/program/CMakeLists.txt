stoker_layer(program stoker_passes)
