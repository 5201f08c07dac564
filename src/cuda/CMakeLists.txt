stoker_layer(cuda stoker_program)
