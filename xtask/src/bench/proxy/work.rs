//! The job that every contender is given.
//!
//! A header rule and a cookie rule each lead to the `new` version. Other requests are split 80/20
//! between `old` and `new`. The backend gets ingress-nginx's forwarded headers and a request id,
//! over pooled connections, and answers with 1 KiB.

use lodesman_testkit::HOST;

pub const RULE_HEADER: (&str, &str) = ("x-canary", "always");
pub const RULE_COOKIE: (&str, &str) = ("ring", "staff");
/// A `Cookie` header that the cookie rule matches.
pub const MATCHING_COOKIES: &str = "session=1; ring=staff";
pub const NEW_PERCENT: usize = 20;
pub const OLD_PERCENT: usize = 100 - NEW_PERCENT;
pub const REPLY_BYTES: usize = 1024;
pub const LARGE_PATH: &str = "/large";
pub const LARGE_BYTES: usize = 1 << 20;

/// So high that no contender reconnects, on either side, within a round.
pub const REQUESTS_PER_CONNECTION: u32 = 100_000_000;

/// What bare requests carry. Both rules have to be tried, and neither matches.
pub const REQUEST_HEADERS: &[(&str, &str)] = &[
    ("Host", HOST),
    ("User-Agent", "lodesman-bench"),
    ("Accept", "*/*"),
    ("Cookie", "session=0123456789abcdef; ring=public"),
];

/// What Firefox sends when a link is followed. Here too, neither rule matches.
pub const BROWSER_HEADERS: &[(&str, &str)] = &[
    ("Host", HOST),
    ("User-Agent", "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"),
    ("Accept", "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"),
    ("Accept-Language", "en-US,en;q=0.5"),
    ("Accept-Encoding", "gzip, deflate, br, zstd"),
    ("Referer", "https://app.example.com/products?page=2"),
    ("Connection", "keep-alive"),
    ("Cookie", "session=0123456789abcdef; theme=dark; ring=public"),
    ("Sec-Fetch-Dest", "document"),
    ("Sec-Fetch-Mode", "navigate"),
    ("Sec-Fetch-Site", "same-origin"),
];

/// Here the backend lists the [`FORWARDED`] headers that it got, one a line.
pub const HEADERS_PATH: &str = "/headers";
pub const FORWARDED: [&str; 9] = [
    "host",
    "x-request-id",
    "x-real-ip",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-forwarded-scheme",
    "x-scheme",
];
/// Those of them that only ingress-nginx has, and that an HTTPRoute's backend does not get.
pub const FORWARDED_BY_NGINX_ALONE: [&str; 2] = ["x-forwarded-scheme", "x-scheme"];
