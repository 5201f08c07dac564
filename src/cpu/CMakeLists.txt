stoker_layer(cpu stoker_program)
