//! Reads a log format by nginx's rules for strings.
//!
//! ingress-nginx pastes the ConfigMap's value between two single quotes in nginx's configuration.
//! So a backslash escapes, a `'` ends the string, and a further `'` begins one that is joined to it.

use lodesman_route::Escape;

use crate::ingress::{
    annotations::snippets::syntax,
    value::{Invalid, one_of},
};

/// Stands for a line break while the text is split into strings. It is white space to the parser and
/// ends a comment, yet it can be told from a `\n` that the format asks for.
const LINE_BREAK: &str = "\n\t\r\n";

/// A format, ready to be parsed as a template.
#[derive(Debug, PartialEq)]
pub(super) struct Format {
    pub text: String,
    pub escape: Escape,
    /// Set if nginx would refuse the value. It says how we have read it instead.
    pub fault: Option<String>,
}

impl Format {
    pub fn read(value: &str) -> Result<Self, Invalid> {
        let value = value.lines().map(str::trim).collect::<Vec<_>>().join(LINE_BREAK);
        let is_quoted = value.starts_with("escape=") || value.starts_with('\'');
        let (mut strings, fault) = if let Some(strings) = strings(&format!("'{value}'")) {
            (strings, None)
        } else if let Some(strings) = strings(&value).filter(|_| is_quoted) {
            let fault = "ingress-nginx adds the outer quotes itself, and would refuse these; \
                they are not logged";
            (strings, Some(fault.into()))
        } else {
            let fault = "nginx would refuse this format, since a `'` ends its string; it is \
                logged as written, and `\\'` is the way to write a quote";
            (vec![value], Some(fault.into()))
        };
        let mut escape = Escape::Log;
        if let [first, _, ..] = &strings[..]
            && let Some(name) = first.strip_prefix("escape=")
        {
            let all = [("default", Escape::Log), ("json", Escape::Json), ("none", Escape::BareLog)];
            escape = one_of(name, &all)?;
            strings.remove(0);
        }
        // A request keeps to one line, where nginx would break its entry as the value is broken.
        let text = strings.iter().map(|string| sealed(string).replace(LINE_BREAK, " ")).collect();
        Ok(Self { text, escape, fault })
    }
}

/// What nginx reads from `text` as the arguments of a directive. `None` if it would refuse them, or
/// find more than one directive.
pub(super) fn strings(text: &str) -> Option<Vec<String>> {
    let [directive] = <[_; 1]>::try_from(syntax::parse(&format!("name {text};")).ok()?).ok()?;
    directive.block.is_none().then_some(directive.words)
}

/// Puts braces around a variable that ends the string, so that the next string does not lengthen its
/// name.
fn sealed(string: &str) -> String {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match string.rsplit_once('$') {
        Some((before, name)) if is_name(name) => format!("{before}${{{name}}}"),
        _ => string.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_are_unescaped_and_joined() {
        for (value, text) in [
            (r#"{\"a\": "$host"} # ; {"#, r#"{"a": "$host"} # ; {"#),
            (r"a\tb\nc\\d\'e\.f", "a\tb\nc\\d'e\\.f"),
            ("$host' 's $uri' \"'\" 'x", "${host}s ${uri}'x"),
            ("a,' # a comment's end\r\n   'b,\n  c", "a,b, c"),
        ] {
            let expected = Format { text: text.into(), escape: Escape::Log, fault: None };
            assert_eq!(Format::read(value).unwrap(), expected, "{value}");
        }
        let named = Format::read("escape=json' '[$status]").unwrap();
        assert_eq!((&*named.text, named.escape), ("[$status]", Escape::Json));
        assert!(Format::read("escape=xml' 'a").is_err());
    }

    #[test]
    fn what_nginx_would_refuse_is_read_kindly_and_reported() {
        for (value, text) in [
            ("'{\"a\": 1,'\n'\"b\": 2}'", "{\"a\": 1,\"b\": 2}"),
            ("escape=json '[$status]'", "[$status]"),
            ("agent='$http_user_agent' \\t", "agent='$http_user_agent' \\t"),
            ("a'; access_log 'b", "a'; access_log 'b"),
        ] {
            let format = Format::read(value).unwrap();
            assert_eq!((&*format.text, format.fault.is_some()), (text, true), "{value}");
        }
    }
}
