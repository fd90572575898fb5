//! Replaces a path, or its prefix, for a rewrite or a redirect.

use percent_encoding::{AsciiSet, percent_encode};

use crate::{
    name::Name,
    path::{PATH_ESCAPES, spelling},
};

/// A new path may hold percent escapes already, so `%` is left as it is.
const NEW_PATH_ESCAPES: &AsciiSet = &PATH_ESCAPES.remove(b'%');

/// A new path. Its text is written as in a URL, so it may hold percent escapes.
#[derive(Clone, Debug)]
pub enum PathEdit {
    Full(Name),
    /// Replaces the whole segments that the rule's prefix has matched.
    Prefix {
        matched: Name,
        with: Name,
    },
}

impl PathEdit {
    /// The new path for `raw`, which is a path that the rule has matched, as the client spelt it.
    /// The result starts with exactly one slash.
    pub(crate) fn apply(&self, raw: &[u8]) -> Vec<u8> {
        let escaped = |text: &str| {
            let text = percent_encode(text.trim_start_matches('/').as_bytes(), NEW_PATH_ESCAPES);
            format!("/{text}").into_bytes()
        };
        let (matched, with) = match self {
            Self::Full(path) => return escaped(path),
            Self::Prefix { matched, with } => (matched, with),
        };
        // The dots are resolved first, so that what remains cannot climb out of the new prefix.
        let path = spelling::without_dots(raw);
        let count = matched.split('/').filter(|segment| !segment.is_empty()).count();
        let mut new = escaped(with.trim_end_matches('/'));
        match spelling::after_segments(&path, count) {
            None => {}
            Some(rest) if new == b"/" => new.extend_from_slice(spelling::trim_separators(rest)),
            Some(rest) => new.extend([b"/", rest].into_iter().flatten()),
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::path::normalise;

    fn replace(raw: &str, matched: &str, with: &str) -> String {
        let edit = PathEdit::Prefix { matched: matched.into(), with: with.into() };
        String::from_utf8(edit.apply(raw.as_bytes())).unwrap()
    }

    #[test]
    fn a_prefix_is_replaced_by_whole_segments() {
        for (raw, matched, with, new) in [
            ("/old/a", "/old", "/new", "/new/a"),
            ("/old/a", "/old", "/new/", "/new/a"),
            ("/old/a", "/old/", "/new", "/new/a"),
            ("/old", "/old", "/new", "/new"),
            ("/old/", "/old", "/new", "/new/"),
            ("/old/a", "/old", "", "/a"),
            ("/old/", "/old", "", "/"),
            ("/old", "/old", "/", "/"),
            ("/a", "/", "/new", "/new/a"),
            ("/%6Fld/a%2Fb%20c//d", "/old", "/new", "/new/a%2Fb%20c//d"),
            ("/old%2Fa", "/old", "/new", "/new/a"),
            ("/old//%2Fhost", "/old", "/", "/host"),
            ("/x/%2e%2e/old/%41", "/old", "/n w?", "/n%20w%3F/%41"),
        ] {
            assert_eq!(replace(raw, matched, with), new, "{raw}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 2000,
            ..Default::default()
        })]

        #[test]
        fn the_rest_of_the_path_is_what_was_matched_and_stays_under_the_new_prefix(
            raw in "/a(/|%2f)(a|b|\\.|\\.\\.|/|/|%2[eEfF5]|%61){0,10}",
        ) {
            let Some(normal) = normalise(raw.as_bytes()) else { return Ok(()) };
            let canonical = spelling::canonical(raw.as_bytes());
            prop_assert_eq!(normalise(&canonical), Some(normal.clone()));
            if let Some(rest @ ([] | [b'/', ..])) = normal.strip_prefix(b"/a") {
                let new = replace(&raw, "/a", "/x/y");
                let decoded: Vec<_> = percent_encoding::percent_decode_str(&new).collect();
                prop_assert!(!crate::path::climbs(&decoded), "{new}");
                let expected = [b"/x/y", rest].concat();
                prop_assert_eq!(normalise(new.as_bytes()).unwrap().into_owned(), expected);
                prop_assert!(!replace(&raw, "/a", "/").starts_with("//"));
            }
        }
    }
}
