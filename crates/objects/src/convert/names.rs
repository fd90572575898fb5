//! The API server's rules for the syntax of names, hosts, labels and keys. The other converters
//! call these.

/// Accepts a name, or says what a valid one looks like.
pub(super) type Rule = fn(&str) -> Result<(), &'static str>;

pub(super) fn label(name: &str) -> Result<(), &'static str> {
    require(
        name.len() <= 63 && is_word(name),
        "use up to 63 lower-case letters, digits and hyphens, with no hyphen at either end",
    )
}

pub(super) fn subdomain(name: &str) -> Result<(), &'static str> {
    require(
        name.len() <= 253 && name.split('.').all(is_word),
        "use up to 253 lower-case letters, digits, hyphens and dots; \
         each part starts and ends with a letter or digit",
    )
}

pub(super) fn host(name: &str) -> Result<(), &'static str> {
    let name = name.strip_prefix("*.").unwrap_or(name);
    require(
        !name.contains('*'),
        "a wildcard is a whole first label, as in *.example.com; leave the host out to match all",
    )?;
    require(!name.contains([':', '/']), "give the host alone, with no scheme, port or path")?;
    require(name.is_ascii(), "write an international name in its xn-- form")?;
    subdomain(name)
}

pub(super) fn port(name: &str) -> Result<(), &'static str> {
    require(
        name.parse::<u32>().is_err(),
        "a port number is written without quotes, not as a name",
    )?;
    require(
        name.len() <= 15
            && is_word(name)
            && !name.contains("--")
            && name.contains(|c: char| c.is_ascii_lowercase()),
        "use up to 15 lower-case letters, digits and single hyphens, with at least one letter",
    )
}

pub(super) fn annotation(key: &str) -> Result<(), &'static str> {
    let key = key.to_ascii_lowercase();
    let (prefix, name) = key.split_once('/').map_or((None, &*key), |(a, b)| (Some(a), b));
    require(
        prefix.is_none_or(|prefix| subdomain(prefix).is_ok())
            && label(&name.replace(['_', '.'], "-")).is_ok(),
        "use an optional DNS name and a slash, then up to 63 letters, digits and -_.",
    )
}

pub(super) fn label_key(key: &str) -> Result<(), &'static str> {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(a, b)| (Some(a), b));
    require(
        prefix.is_none_or(|prefix| subdomain(prefix).is_ok())
            && !name.is_empty()
            && label_value(name).is_ok(),
        "use an optional DNS name and a slash, then up to 63 letters, digits and -_.",
    )
}

pub(super) fn label_value(value: &str) -> Result<(), &'static str> {
    require(
        value.len() <= 63
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && value.trim_matches(['-', '_', '.']) == value,
        "use up to 63 letters, digits and -_., with a letter or digit at each end",
    )
}

pub(super) fn data_key(key: &str) -> Result<(), &'static str> {
    require(
        (1..=253).contains(&key.len())
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)),
        "use up to 253 letters, digits and -_.",
    )
}

/// Says why a path that is matched literally would never match a normalised request.
pub(super) fn path_problem(path: &str) -> Option<String> {
    let inside = ["//", "/./", "/../", "%2f", "%2F"].into_iter().find(|part| path.contains(part));
    let ending = ["/..", "/."].into_iter().find(|part| path.ends_with(part));
    inside
        .map(|part| format!("must not contain {part}"))
        .or_else(|| ending.map(|part| format!("must not end with {part}")))
}

fn is_word(word: &str) -> bool {
    !word.is_empty()
        && !word.starts_with('-')
        && !word.ends_with('-')
        && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

pub(super) fn require(holds: bool, help: &'static str) -> Result<(), &'static str> {
    if holds { Ok(()) } else { Err(help) }
}
