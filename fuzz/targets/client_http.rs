#![cfg_attr(fuzzing, no_main)]

lodesman_fuzz::target!(client_http);
