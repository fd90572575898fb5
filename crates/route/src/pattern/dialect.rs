//! Rewrites the parts of an expression that PCRE and Rust's parser read differently, so that it
//! keeps its PCRE meaning.

pub(super) fn respell(source: &str) -> String {
    let mut spelt = String::with_capacity(source.len());
    let mut rest = source;
    while let Some(token) = take_token(&mut rest) {
        match token {
            // The parser reads `$` and `\z` alike, but in PCRE only `$` allows a final newline.
            // So `\z` borrows the spelling of `\Z`, which in PCRE means the same as `$`.
            r"\z" => spelt += r"\Z",
            r"\Z" => spelt += "(?-m:$)",
            "[" => class(&mut rest, &mut spelt),
            _ => spelt += &respell_escape(token),
        }
    }
    spelt
}

/// Rewrites a character class, from after its `[` up to its `]`.
fn class(rest: &mut &str, spelt: &mut String) {
    let members = rest.strip_prefix('^');
    *spelt += if members.is_some() { "[^" } else { "[" };
    *rest = members.unwrap_or(rest);
    let first = spelt.len();
    let (mut can_start_range, mut is_in_range) = (false, false);
    while let Some(token) = take_member(rest) {
        let can_end_range = |next| next != "]" && !is_set(next);
        match token {
            "]" if spelt.len() > first => return spelt.push(']'),
            // Any other hyphen is itself, as in `[\w-.]`.
            "-" if can_start_range && take_member(&mut &**rest).is_some_and(can_end_range) => {
                spelt.push('-');
                (can_start_range, is_in_range) = (false, true);
                continue;
            }
            // In Rust these nest classes, or combine them.
            "[" | "]" | "&" | "~" | "-" => spelt.extend(["\\", token]),
            // A class matches one byte.
            _ if !token.is_ascii() => spelt.extend(token.bytes().map(|it| format!(r"\x{it:02X}"))),
            _ => *spelt += &respell_escape(token),
        }
        (can_start_range, is_in_range) = (!is_in_range && !is_set(token), false);
    }
}

fn respell_escape(token: &str) -> String {
    match token {
        r"\h" => r"[ \t]".into(),
        r"\<" | r"\>" => token[1..].into(),
        _ => match token.strip_prefix(r"\Q") {
            Some(text) => regex::escape(text.strip_suffix(r"\E").unwrap_or(text)),
            None => token.into(),
        },
    }
}

/// A character, an escape, or all from `\Q` to `\E`.
fn take_token<'s>(rest: &mut &'s str) -> Option<&'s str> {
    let mut characters = rest.chars();
    let length = match (characters.next()?, characters.next()) {
        ('\\', Some('Q')) => rest.find(r"\E").map_or(rest.len(), |at| at + 2),
        ('\\', Some(escaped)) => 1 + escaped.len_utf8(),
        (first, _) => first.len_utf8(),
    };
    Some(take(rest, length))
}

/// Like [`take_token`], but also takes a whole `[:alpha:]`.
fn take_member<'s>(rest: &mut &'s str) -> Option<&'s str> {
    let is_name =
        |name: &str| name.trim_start_matches('^').bytes().all(|it| it.is_ascii_lowercase());
    match rest.strip_prefix("[:").and_then(|after| after.split_once(":]")) {
        Some((name, _)) if is_name(name) => Some(take(rest, name.len() + 4)),
        _ => take_token(rest),
    }
}

fn take<'s>(rest: &mut &'s str, length: usize) -> &'s str {
    let (token, after) = rest.split_at(length);
    *rest = after;
    token
}

/// Whether a member of a class stands for several characters.
fn is_set(token: &str) -> bool {
    token.starts_with("[:")
        || matches!(token, r"\d" | r"\D" | r"\w" | r"\W" | r"\s" | r"\S" | r"\h")
}
