//! Secrets as files hold them, and the parts of a file that must never be quoted.

use std::{collections::BTreeMap, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::{
    ByteString, api::core::v1 as api, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, de::IgnoredAny};

use crate::{nearest, yaml::Node};

/// k8s-openapi's own decoder refuses the line breaks that `base64` writes and the API server
/// accepts, and its errors quote the value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Secret {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    metadata: ObjectMeta,
    r#type: Option<String>,
    immutable: Option<bool>,
    data: BTreeMap<String, Base64>,
    string_data: BTreeMap<String, String>,
}

impl From<Secret> for api::Secret {
    fn from(secret: Secret) -> Self {
        let data = secret.data.into_iter().map(|(name, value)| (name, ByteString(value.0)));
        Self {
            metadata: secret.metadata,
            type_: secret.r#type,
            immutable: secret.immutable,
            data: Some(data.collect()),
            string_data: Some(secret.string_data),
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Base64(Vec<u8>);

impl TryFrom<String> for Base64 {
    type Error = &'static str;

    fn try_from(mut text: String) -> Result<Self, Self::Error> {
        text.retain(|c| c != '\n' && c != '\r');
        let decoded = STANDARD.decode(text).map(Self);
        decoded.map_err(|_| "this value is not base64; plain text belongs under stringData")
    }
}

/// Adds the spans of the Secrets in `document`, and of whatever may be a mangled one.
pub(super) fn find_spans(document: Node<'_>, spans: &mut Vec<Range<usize>>) {
    let kind = document.entry("kind");
    let is_secret = match kind.and_then(|(key, kind)| Some((key, kind.text()?))) {
        Some((key, _)) if key.is_repeated_key() => true,
        Some((_, "SecretList")) | None => true,
        Some((_, kind)) if kind.ends_with("List") => {
            let items = document.get("items").into_iter().flat_map(Node::items);
            return items
                .filter(|item| kind == "List" || item.get("kind").is_some())
                .for_each(|item| find_spans(item, spans));
        }
        Some((_, kind)) => nearest(kind, ["Secret"]).is_some(),
    };
    if is_secret {
        spans.push(document.span());
    }
}

/// Whether the document around `offset`, in a file that does not parse, may be a Secret.
pub(super) fn may_surround(text: &str, offset: usize) -> bool {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    // What follows `-----BEGIN` is no new document.
    let start = before.rfind("\n---\n").unwrap_or(0);
    let end = after.find("\n---\n").map_or(text.len(), |end| before.len() + end);
    let document = &text[start..end];
    !document.contains("kind")
        || ["Secret", "stringData", "tls.key", "PRIVATE KEY"].iter().any(|s| document.contains(s))
}
