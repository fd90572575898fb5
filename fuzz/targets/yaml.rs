#![cfg_attr(fuzzing, no_main)]

lodesman_fuzz::target!(yaml);
