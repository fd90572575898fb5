//! Decodes Secrets from manifests, and finds the lines of a file that an error message must never
//! quote because they may hold a secret value.

use std::{collections::BTreeMap, ops::Range};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::{
    ByteString, api::core::v1 as api, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, de::IgnoredAny};

use crate::{nearest, yaml::Node};

/// A Secret as it is written. We don't use k8s-openapi's decoder, because it refuses the line
/// breaks that the `base64` command writes and the API server accepts, and because its errors quote
/// the value.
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

/// Adds the byte ranges of the Secrets in `document`. A document whose kind is missing, repeated or
/// misspelt may be a Secret too, so it counts.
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
    // Look for a whole `---` line, because a PEM block's `-----BEGIN` starts with dashes too.
    let start = before.rfind("\n---\n").unwrap_or(0);
    let end = after.find("\n---\n").map_or(text.len(), |end| before.len() + end);
    let document = &text[start..end];
    !document.contains("kind")
        || ["Secret", "stringData", "tls.key", "PRIVATE KEY"].iter().any(|s| document.contains(s))
}
