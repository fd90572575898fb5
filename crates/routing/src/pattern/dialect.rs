//! Respells what PCRE and Rust's engines read differently.

/// `end` is written for each `$` and `\Z` that stands for the end of the text.
pub(super) fn respell(source: &str, end: &str) -> String {
    let mut spelt = String::with_capacity(source.len());
    let mut rest = source;
    // Inside a class, where its members begin in `spelt`.
    let mut class = None;
    while let Some(first) = rest.chars().next() {
        let after = &rest[first.len_utf8()..];
        let mut length = first.len_utf8();
        match (first, class) {
            ('\\', _) if after.starts_with('Q') => {
                let text = after[1..].split("\\E").next().unwrap_or_default();
                spelt += &regex::escape(text);
                length = rest.len().min(text.len() + 4);
            }
            ('\\', _) => {
                length += after.chars().next().map_or(0, char::len_utf8);
                spelt += match &rest[..length] {
                    r"\Z" if class.is_none() => end,
                    r"\h" => r"[ \t]",
                    r"\<" => "<",
                    r"\>" => ">",
                    escape => escape,
                };
            }
            ('$', None) => spelt += end,
            ('[', None) => {
                length += usize::from(after.starts_with('^'));
                spelt += &rest[..length];
                class = Some(spelt.len());
            }
            ('[', Some(_)) if let Some(name) = named_class(rest) => {
                spelt += name;
                length = name.len();
            }
            (']', Some(start)) if spelt.len() > start => {
                spelt.push(']');
                class = None;
            }
            // In Rust these nest classes, or combine them.
            ('[' | ']' | '&' | '~', Some(_)) => spelt.extend(['\\', first]),
            _ => spelt.push(first),
        }
        rest = &rest[length..];
    }
    spelt
}

/// The `[:alpha:]` that `text` starts with.
fn named_class(text: &str) -> Option<&str> {
    let (name, _) = text.strip_prefix("[:")?.split_once(":]")?;
    let is_name = name.trim_start_matches('^').bytes().all(|byte| byte.is_ascii_lowercase());
    is_name.then(|| &text[..name.len() + 4])
}
