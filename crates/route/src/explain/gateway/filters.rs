//! Says in words what the filters of a rule or of a backend do. Where a redirect leads, and which
//! path and host a backend gets, is in the outcome.

use http::HeaderValue;

use crate::policy::filters::{Filters, HeaderEdits, MirrorTo, PathEdit};

/// One line for each effect, except those of mirrors.
pub(super) fn describe(filters: &Filters) -> Vec<String> {
    let mut lines = edits("request", &filters.request);
    if let Some(rewrite) = &filters.rewrite {
        lines.extend(rewrite.host.iter().map(|host| format!("rewrites the host to {host}")));
        lines.extend(rewrite.path.iter().map(|edit| match edit {
            PathEdit::Full(path) => format!("rewrites the path to {path}"),
            PathEdit::Prefix { matched, with } if with.is_empty() => {
                format!("removes the prefix {matched}")
            }
            PathEdit::Prefix { matched, with } => {
                format!("rewrites the prefix {matched} to {with}")
            }
        }));
    }
    lines
        .extend(filters.redirect.iter().map(|it| format!("redirects with {}", it.status.as_u16())));
    lines.extend(
        filters.cors.iter().map(|_| "answers CORS preflights, and adds CORS headers".into()),
    );
    lines.extend(edits("response", &filters.response));
    lines
}

pub(super) fn mirrors(filters: &Filters) -> Vec<String> {
    let describe = |MirrorTo { member, numerator, denominator }: &MirrorTo| {
        let target = format!("{}:{}", member.backend.service, member.backend.port);
        match numerator < denominator {
            true => format!("a copy of {numerator} in {denominator} requests goes to {target}"),
            false => format!("a copy goes to {target}"),
        }
    };
    filters.mirrors.iter().map(describe).collect()
}

fn edits(message: &str, edits: &HeaderEdits) -> Vec<String> {
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let removed = edits.remove.iter().map(|name| format!("removes the {message} header {name}"));
    let written =
        [("sets", &edits.set), ("adds", &edits.add)].into_iter().flat_map(|(verb, all)| {
            all.iter().map(move |(name, value)| {
                format!("{verb} the {message} header {name}: {}", text(value))
            })
        });
    removed.chain(written).collect()
}
