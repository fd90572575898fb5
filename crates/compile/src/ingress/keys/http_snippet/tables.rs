//! Reads the entries of one `map` or `geo` block. `maps` then binds the variables in them.

use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Subnets};
use lodesman_route::{
    pattern::{Case, Pattern},
    ranges::Ranges,
    template::map::{AddressKeys, Keys, TextKeys},
};

use crate::ingress::{
    annotations::snippets::{SnippetError, syntax::Directive},
    value::addresses::range,
};

const NO_FILES: &str = "there are no files to include";

/// The values of a block, in the order of the indexes that its keys give.
#[derive(Default)]
pub(super) struct Entries<'d> {
    pub values: Vec<Value<'d>>,
    pub default: Option<Value<'d>>,
    pub is_volatile: bool,
}

pub(super) struct Value<'d> {
    pub text: &'d str,
    /// The expression whose groups the value may use.
    pub expression: Option<Pattern>,
    pub position: (u32, u32),
}

pub(super) fn read_map(lines: &[Directive]) -> Result<(Keys, Entries<'_>), SnippetError> {
    let (mut keys, mut entries) = (TextKeys::default(), Entries::default());
    for line in lines {
        map_entry(line, &mut keys, &mut entries).map_err(|cause| fault(line, cause))?;
    }
    Ok((Keys::Text(keys), entries))
}

pub(super) fn read_geo(lines: &[Directive]) -> Result<(Keys, Entries<'_>), SnippetError> {
    let (mut keys, mut entries, mut proxies) =
        (AddressKeys::default(), Entries::default(), Vec::new());
    for line in lines {
        geo_entry(line, &mut keys, &mut entries, &mut proxies).map_err(|it| fault(line, it))?;
    }
    keys.proxies = Ranges::new(&proxies);
    Ok((Keys::Addresses(keys), entries))
}

fn map_entry<'d>(
    line: &'d Directive,
    keys: &mut TextKeys,
    entries: &mut Entries<'d>,
) -> Result<(), String> {
    let index = entries.values.len();
    match (&*line.name, &line.words[..], &line.block) {
        ("hostnames", [], None) => keys.are_hostnames = true,
        ("volatile", [], None) => entries.is_volatile = true,
        ("include", [_], None) => return Err(NO_FILES.into()),
        ("default", [_], None) if entries.default.is_some() => {
            return Err("`default` is given twice".into());
        }
        ("default", [text], None) => entries.default = Some(Value::of(line, text)),
        (key, [text], None) => {
            let expression = key.strip_prefix('~').map(expression).transpose()?;
            match &expression {
                Some(pattern) => keys.push_expression(pattern.clone(), index),
                // A backslash lets a key be `default`, or start with `~`.
                None if keys.insert(key.strip_prefix('\\').unwrap_or(key), index)? => {}
                None => return Err(format!("the key {key:?} is given twice")),
            }
            entries.values.push(Value { expression, ..Value::of(line, text) });
        }
        _ => return Err("expected a key and a value".into()),
    }
    Ok(())
}

fn expression(source: &str) -> Result<Pattern, String> {
    let compiled = match source.strip_prefix('*') {
        Some(source) => Pattern::new(source, Case::Insensitive),
        None => Pattern::new(source, Case::Sensitive),
    };
    compiled.map_err(|cause| format!("the regular expression is invalid: {cause}"))
}

fn geo_entry<'d>(
    line: &'d Directive,
    keys: &mut AddressKeys,
    entries: &mut Entries<'d>,
    proxies: &mut Vec<IpNet>,
) -> Result<(), String> {
    match (&*line.name, &line.words[..], &line.block) {
        // It announces keys of the form FIRST-LAST, which are recognised by themselves.
        ("ranges", [], None) => {}
        ("volatile", [], None) => entries.is_volatile = true,
        ("proxy_recursive", [], None) => keys.is_recursive = true,
        ("proxy", [whom], None) => proxies.push(range(whom)?),
        ("include", [_], None) => return Err(NO_FILES.into()),
        ("delete", [whom], None) => keys.remove(range(whom)?),
        ("default", [text], None) => entries.default = Some(Value::of(line, text)),
        (whom, [text], None) => {
            ranges(whom)?.into_iter().for_each(|range| keys.insert(range, entries.values.len()));
            entries.values.push(Value::of(line, text));
        }
        _ => return Err("expected an address or a range, and a value".into()),
    }
    Ok(())
}

/// An address, a CIDR range, or the CIDR ranges that make up `FIRST-LAST`.
fn ranges(text: &str) -> Result<Vec<IpNet>, String> {
    let Some((first, last)) = text.split_once('-') else { return Ok(vec![range(text)?]) };
    match (first.parse::<Ipv4Addr>(), last.parse::<Ipv4Addr>()) {
        (Ok(first), Ok(last)) if first <= last => {
            Ok(Ipv4Subnets::new(first, last, 0).map(IpNet::V4).collect())
        }
        _ => Err(format!("expected two IPv4 addresses in rising order, found {text:?}")),
    }
}

fn fault(line: &Directive, message: String) -> SnippetError {
    SnippetError { position: line.position, message }
}

impl<'d> Value<'d> {
    fn of(line: &Directive, text: &'d str) -> Self {
        Self { text, expression: None, position: line.position }
    }
}
