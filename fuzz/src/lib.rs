//! What must hold of each parser on any input. A module's `check` panics when it does not.

pub mod backend_http;
pub mod client_http;
pub mod credentials;
pub mod paths;
pub mod proxy_protocol;
pub mod quantities;
pub mod release_rules;
mod site;
pub mod snippets;
pub mod variables;
pub mod yaml;

/// A module's program: a fuzzer under cargo-fuzz, and else one that checks the files it is given.
#[macro_export]
macro_rules! target {
    ($module:ident) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|input: &[u8]| $crate::$module::check(input));

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            let mut files = std::env::args_os().skip(1);
            files.try_for_each(|file| Ok($crate::$module::check(&std::fs::read(file)?)))
        }
    };
}

/// The first `N - 1` lines, and the rest.
fn fields<const N: usize>(input: &[u8]) -> Option<[&[u8]; N]> {
    input.splitn(N, |&byte| byte == b'\n').collect::<Vec<_>>().try_into().ok()
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    macro_rules! seeds_pass {
        ($($module:ident),*) => {$(
            #[test]
            fn $module() {
                let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds");
                for seed in fs::read_dir(seeds.join(stringify!($module))).unwrap() {
                    crate::$module::check(&fs::read(seed.unwrap().path()).unwrap());
                }
            }
        )*};
    }

    seeds_pass!(backend_http, client_http, credentials, paths, proxy_protocol);
    seeds_pass!(quantities, release_rules, snippets, variables, yaml);
}
