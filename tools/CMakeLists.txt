add_custom_target(gg-programs)
