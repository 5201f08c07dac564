stoker_layer(import stoker_builder)
