//! No path leads a backend into `/a`, `/b/a` or the Exact `/c` without meeting their guard. The
//! input is a target.

use std::sync::Arc;

use lodesman_compile::Router;
use lodesman_objects::{Object, PathType};
use lodesman_route::{Connection, RequestHead, decide};

use crate::site;

const GUARDED: [&str; 2] = ["/a", "/b/a"];
const EXACT: &str = "/c";

thread_local! {
    static ROUTER: Router = {
        let guard = [("allowlist-source-range", "192.0.2.0/24")];
        site::router([
            site::ingress("everyone", "app.test", "/", &[]),
            site::ingress("staff", "app.test", GUARDED[0], &guard),
            site::ingress("staff-too", "app.test", GUARDED[1], &guard),
            exact(site::ingress("one-page", "app.test", EXACT, &guard)),
        ])
    };
}

pub fn check(input: &[u8]) {
    let Some(request) = site::request("app.test", input, &[]) else { return };
    let is_let_through = ROUTER.with(|router| {
        let (table, connection) =
            (router.table(), Connection::new(([127, 0, 0, 1], 1).into(), 80, false));
        let decision =
            decide(&table, &RequestHead::imagined(&request, &connection, &table.settings));
        decision.reply.is_none()
            && decision.lookalikes.is_empty()
            && !decision.route.unwrap().policy.is_guarded()
    });
    let path = request.target.path();
    // Each model may also ignore case and a final slash, as Express and ASP.NET do.
    let is_guarded = |path: &[u8]| {
        let path = path.to_ascii_lowercase();
        let bare = path.strip_suffix(b"/").unwrap_or(&path);
        let mut rests = GUARDED.iter().filter_map(|start| path.strip_prefix(start.as_bytes()));
        bare == EXACT.as_bytes() || rests.any(|rest| matches!(rest, [] | [b'/', ..]))
    };
    if path.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'/') {
        assert_eq!(is_let_through, !is_guarded(&merge(path)), "a plain path is misread");
    }
    for (backend, reading) in readings(path).into_iter().filter(|_| is_let_through) {
        assert!(
            !is_guarded(&reading),
            "{backend} reads {} as {}",
            path.escape_ascii(),
            reading.escape_ascii()
        );
    }
}

fn exact(mut object: Object) -> Object {
    if let Object::Ingress(ingress) = &mut object {
        Arc::make_mut(ingress).rules[0].paths[0].path_type = PathType::Exact;
    }
    object
}

/// Models of what kinds of backend make of a path.
fn readings(path: &[u8]) -> [(&'static str, Vec<u8>); 16] {
    let all = |path: &[u8]| decode(path, |_| true);
    let dots = |path: &[u8]| decode(path, |byte| byte == b'.');
    let unreserved = decode(path, |byte| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte));
    [
        ("a literal one", path.into()),
        ("one that decodes", all(path)),
        ("one that strips Latin-1 spaces", {
            let spaces = path.iter().rev().take_while(|byte| matches!(byte, 0x85 | 0xa0)).count();
            all(&path[..path.len() - spaces])
        }),
        ("one that merges slashes", merge(path)),
        ("one that decodes and merges", merge(&all(path))),
        ("nginx", resolve(&merge(&all(path)))),
        ("nginx without `merge_slashes`", resolve(&all(path))),
        ("one that cleans, then decodes", all(&resolve(&merge(path)))),
        ("RFC 3986", resolve(&unreserved)),
        ("RFC 3986, then decoding", all(&resolve(path))),
        ("a browser's URL parser", all(&resolve(&dots(&turn(path))))),
        ("a servlet container", resolve(&merge(&all(&strip_parameters(path))))),
        ("one on Windows", resolve(&merge(&turn(&all(path))))),
        ("one that decodes twice", all(&all(path))),
        ("one that decodes twice, then cleans", resolve(&merge(&all(&all(path))))),
        ("a servlet container behind nginx", {
            resolve(&merge(&all(&strip_parameters(&resolve(&merge(&all(path)))))))
        }),
    ]
}

fn decode(mut path: &[u8], is_wanted: impl Fn(u8) -> bool) -> Vec<u8> {
    let mut decoded = Vec::new();
    while let [first, rest @ ..] = path {
        let digits = rest.get(..2).filter(|_| *first == b'%');
        let byte = digits.and_then(|hex| u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        let byte = byte.filter(|byte| is_wanted(*byte));
        decoded.push(byte.unwrap_or(*first));
        path = if byte.is_some() { &rest[2..] } else { rest };
    }
    decoded
}

fn merge(path: &[u8]) -> Vec<u8> {
    let mut merged = path.to_vec();
    merged.dedup_by(|next, last| *next == b'/' && *last == b'/');
    merged
}

fn resolve(path: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for segment in path.split(|&byte| byte == b'/').skip(1) {
        match segment {
            b"." => {}
            b".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    [b"/", &*kept.join(&b'/')].concat()
}

fn turn(path: &[u8]) -> Vec<u8> {
    path.iter().map(|&byte| if byte == b'\\' { b'/' } else { byte }).collect()
}

fn strip_parameters(path: &[u8]) -> Vec<u8> {
    let segments = path.split(|&byte| byte == b'/');
    let bare: Vec<_> =
        segments.filter_map(|each| each.split(|&byte| byte == b';').next()).collect();
    bare.join(&b'/')
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_path_of_four_pieces_gets_round_a_guard() {
        let pieces = "/ /a /A /b /C /x .. ; \\ %2f %2561 %252f %252e%252e %253b %255c";
        let mut paths = vec![String::from("/")];
        for _ in 0..4 {
            let longer = |path: &String| pieces.split(' ').map(|it| path.clone() + it).collect();
            paths = paths.iter().flat_map::<Vec<_>, _>(longer).collect();
            for path in &paths {
                // Most pieces bring their own slash.
                let path = path.strip_prefix('/').filter(|it| it.starts_with('/')).unwrap_or(path);
                super::check(path.as_bytes());
            }
        }
    }
}
