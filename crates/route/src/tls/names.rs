//! A certificate's subject or issuer as nginx prints it (RFC 2253).

use x509_parser::{
    asn1_rs::{Tag, ToDer},
    x509::{AttributeTypeAndValue, X509Name},
};

const LABELS: [(&str, &str); 18] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.4", "SN"),
    ("2.5.4.5", "serialNumber"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "street"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("2.5.4.12", "title"),
    ("2.5.4.13", "description"),
    ("2.5.4.15", "businessCategory"),
    ("2.5.4.17", "postalCode"),
    ("2.5.4.42", "GN"),
    ("2.5.4.97", "organizationIdentifier"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
    ("1.2.840.113549.1.9.1", "emailAddress"),
];

/// Always printable ASCII, whatever the certificate holds.
pub(crate) fn distinguished(name: &X509Name) -> String {
    let reversed = |mut parts: Vec<String>, separator| {
        parts.reverse();
        parts.join(separator)
    };
    let sets = name.iter().map(|set| reversed(set.iter().map(attribute).collect(), "+"));
    reversed(sets.collect(), ",")
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02X}")).collect()
}

fn attribute(attribute: &AttributeTypeAndValue) -> String {
    let (id, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let label = LABELS.iter().find(|(each, _)| *each == id).map(|(_, label)| *label);
    let text = match value.tag() {
        Tag::BmpString => {
            let units = value.data.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair));
            String::from_utf16(&units.collect::<Vec<_>>()).ok()
        }
        Tag::T61String => Some(value.data.iter().copied().map(char::from).collect()),
        _ => attribute.as_str().ok().map(String::from),
    };
    match label.zip(text) {
        Some((label, text)) => format!("{label}={}", escaped(&text)),
        None => {
            format!("{}=#{}", label.unwrap_or(&id), hex(&value.to_der_vec().unwrap_or_default()))
        }
    }
}

fn escaped(text: &str) -> String {
    let escape = |(at, byte): (usize, u8)| match byte {
        b',' | b'+' | b'"' | b'\\' | b'<' | b'>' | b';' => format!("\\{}", char::from(byte)),
        b'#' if at == 0 => "\\#".into(),
        b' ' if at == 0 || at + 1 == text.len() => "\\ ".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:02X}"),
    };
    text.bytes().enumerate().map(escape).collect()
}
