//! `service-match` and `service-weight`. The input is an annotation's text.

use std::collections::BTreeSet;

use lodesman_compile::{match_entries, weight_entries};

pub fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    for read in [match_entries, weight_entries] {
        match read(text) {
            // `release` rewrites the annotation from its entries, which must not change them.
            Ok(entries) => {
                let written: Vec<_> =
                    entries.iter().map(|(service, value)| format!("{service}: {value}")).collect();
                for separator in ["\n", ", "] {
                    assert_eq!(read(&written.join(separator)).as_ref(), Ok(&entries));
                }
            }
            Err(fault) => points_into(text, &fault),
        }
    }
    let weights = weight_entries(text).unwrap_or_default();
    let services: BTreeSet<_> = weights.iter().map(|(service, _)| service).collect();
    assert_eq!(services.len(), weights.len(), "a Service has two weights");
    assert!(weights.iter().all(|(_, weight)| weight.parse::<u32>().unwrap() <= 1_000_000));
}

fn points_into(text: &str, fault: &str) {
    let mut numbers = fault.split([' ', ',', ':']).filter_map(|word| word.parse::<usize>().ok());
    let (line, column) = (numbers.next().unwrap(), numbers.next().unwrap());
    assert!(column <= text.lines().nth(line - 1).unwrap().chars().count() + 1, "{fault}");
    assert!(!fault.contains('\n'), "{fault:?}");
}
