//! One random host, written both as Ingresses and as nginx's `server`.

use std::cmp::Reverse;

use lodesman_testkit::{Backend, Ingress, Port, Request};
use rand::{prelude::*, rngs::StdRng};

pub const SERVICES: [&str; 4] = ["root", "a", "b", "d"];

const PATTERNS: &[&str] = &[
    "^/a/(.*)$",
    "^/b(/.*)?$",
    "^/(a|c)/([^/]+)",
    "^/c",
    "/(b)/(.*)",
    r"^(.*)\.php$",
    "^/(?!a)(.)(.*)",
    "(?i)^/A(.*)",
    r"^/(\w+)/\1",
    "^/(?<name>[a-c]+)$",
    "/$",
    "^",
];
const TARGETS: &[&str] = &[
    "/a/$1",
    "/b/$2",
    "/c",
    "/c/a",
    "/d",
    "/x$1/$2",
    "/b?k=$1",
    "/a/b?",
    "/c/$v?k=1?",
    "/i/$name",
];
const LOCATIONS: &[&str] =
    &["/a/b", "/c", "= /c/a", "^~ /b/c", "/ab", r"~ \.php$", "~* ^/A/(.+)", "~ /(c)(/|$)", "/i/"];
const CONDITIONS: &[&str] = &[
    "$arg_q",
    "$v",
    "$request_method = POST",
    "$http_x_mode != 'on'",
    "$cookie_c = $arg_q",
    "$uri ~ ^/(a|b)/(.*)",
    "$uri !~* b$",
    "$args ~ q=([^&]*)",
    "$request_uri ~* ^/A/(.*)",
];
const SEGMENTS: &[&str] = &["a", "a", "b", "b", "c", "d", "i", "A", "ab", "x.php", ""];
const ODD_SEGMENTS: &[&str] = &[
    ".", "..", "%2e%2E", "%61", "a%2Fb", "a%20b", "%3F", "%25", "%26+", "%C3%A9", "%ff",
    "x.php%0A", "b%0A", "%00", "%4", "...",
];

pub struct Site {
    host: String,
    random: StdRng,
    /// Its requests have escapes and dots. Its rules then keep the decoded path out of headers and
    /// variables, where nginx escapes it by chance or not at all.
    is_odd: bool,
    server: String,
    routes: Vec<Route>,
}

struct Route {
    service: &'static str,
    path: &'static str,
    target: Option<&'static str>,
    snippet: String,
}

impl Site {
    pub fn new(seed: u64) -> Self {
        let mut site = Self {
            host: format!("site-{seed}.example.com"),
            random: StdRng::seed_from_u64(seed),
            is_odd: seed % 2 == 1,
            server: String::new(),
            routes: Vec::new(),
        };
        site.server = site.rules(2, false) + &site.access();
        let mut locations = LOCATIONS.to_vec();
        locations.shuffle(&mut site.random);
        for location in &locations[..site.random.random_range(0..4)] {
            let internal = if *location == "/i/" { "internal; " } else { "" };
            let nested = match *location == "/c" {
                true => format!("location ~ (b)$ {{ {} }}", site.rules(2, true)),
                false => String::new(),
            };
            let inside = site.rules(3, true) + &site.access();
            site.server += &format!("location {location} {{ {internal}{inside}{nested} }}\n");
        }
        let a = match seed % 3 {
            0 => ("a", "/a(/|$)(.*)", Some("/t/$2")),
            _ => ("a", "/a", None),
        };
        for (service, path, target) in
            [("root", "/", None), a, ("b", "/b", None), ("d", "/d", None)]
        {
            let seen = if site.is_odd { "$v|$args" } else { "$uri|$args|$v|$1|$name" };
            let snippet = format!(
                "{}{}proxy_set_header X-Seen '{seen}|$is_args$arg_k|$host|$request_uri';\n",
                site.rules(3, true),
                site.access()
            );
            // An Ingress may read only the variables that it sets somewhere.
            let snippet = format!("if ($arg_never) {{ set $v 1; set $name 1; }}\n{snippet}");
            site.routes.push(Route { service, path, target, snippet });
        }
        site
    }

    pub fn has_guards(&self) -> bool {
        let mut texts = self.routes.iter().map(|route| &route.snippet).chain([&self.server]);
        let words = ["deny", "allow", "return 3", "return 4", "redirect", "permanent", "internal"];
        texts.any(|text| words.iter().any(|word| text.contains(word)))
    }

    pub fn ingresses(&self) -> impl Iterator<Item = Ingress> {
        self.routes.iter().map(|route| {
            let path_type = if self.is_exact(route) { "Exact" } else { "ImplementationSpecific" };
            Ingress::new(&format!("{}.{}", route.service, self.host))
                .host(&self.host)
                .path(path_type, route.path, route.service)
                .annotation("lodesman/guard-other-spellings", "false")
                .annotation("configuration-snippet", &route.snippet)
                .annotation("rewrite-target", route.target.unwrap_or_default())
                .annotation("server-snippet", if route.path == "/" { &self.server } else { "" })
        })
    }

    pub fn server(&self, port: &Port, backends: &[Backend]) -> String {
        let mut locations = Vec::new();
        for (route, backend) in self.routes.iter().zip(backends) {
            let Route { path, snippet, .. } = route;
            let rewrite =
                route.target.map(|target| format!("rewrite '(?i){path}' {target} break;"));
            let (rewrite, upstream) = (rewrite.unwrap_or_default(), backend.name());
            let body = format!("{snippet}{rewrite} proxy_pass http://{upstream};");
            if *path != "/" && route.target.is_none() && !self.is_exact(route) {
                locations.push((format!("{path}/"), "", body.clone()));
            }
            locations.push((path.to_string(), if *path == "/" { "" } else { "=" }, body));
        }
        locations.sort_by_key(|(path, ..)| Reverse((path.len(), path.clone())));
        let locations = locations.iter().map(|(path, modifier, body)| match self.is_regex() {
            true => format!("location ~* '^{path}' {{\n{body} }}\n"),
            false => format!("location {modifier} {path} {{\n{body} }}\n"),
        });
        format!(
            "server {{ listen {}; server_name {};\n{}{}}}\n",
            port.address(),
            self.host,
            self.server,
            locations.collect::<String>()
        )
    }

    /// A request, and whether its path is in its normal form.
    pub fn request(&mut self) -> (Request, bool) {
        let mut path = String::new();
        for _ in 0..self.random.random_range(1..4) {
            let is_odd = self.is_odd && self.random.random_bool(0.3);
            path = path + "/" + self.one_of(if is_odd { ODD_SEGMENTS } else { SEGMENTS });
        }
        let is_normal = !["%", "//", "/."].iter().any(|mark| path.contains(mark));
        let query = self.one_of(&["", "", "?q=1", "?q=0", "?Q=a%20b&k=2", "?"]);
        let method = self.one_of(&["GET", "GET", "GET", "POST"]);
        let request = Request::new(method, &format!("{path}{query}"))
            .host(&self.host)
            .header("X-Mode", self.one_of(&["on", "off"]))
            .header("Cookie", self.one_of(&["c=1", "b=1; c=0", "cc=1"]));
        (request, is_normal)
    }

    fn is_regex(&self) -> bool {
        self.routes.iter().any(|route| route.target.is_some())
    }

    /// Not on a regex host, where an Exact path is a departure.
    fn is_exact(&self, route: &Route) -> bool {
        route.path == "/d" && !self.is_regex()
    }

    fn rules(&mut self, most: usize, is_location: bool) -> String {
        let mut text = String::new();
        for _ in 0..self.random.random_range(0..=most) {
            text += &match self.random.random_range(0..10) {
                0..4 => {
                    let header = if is_location { self.header("if") } else { String::new() };
                    let condition = self.one_of(CONDITIONS);
                    let (first, second) = (self.rule(), self.answer());
                    format!("if ({condition}) {{ {header}{first} {second} }}\n")
                }
                4 => self.header("level"),
                _ => self.rule() + "\n",
            };
        }
        text
    }

    fn rule(&mut self) -> String {
        match self.random.random_range(0..12) {
            0 => "set $args k=$arg_q;".into(),
            1 => "break;".into(),
            2..5 if self.is_odd => format!("set $v {};", self.one_of(&["0", "${v}x"])),
            2..5 => format!("set $v {};", self.one_of(&["0", "${v}x", "n$2", "$cookie_c"])),
            _ => {
                let (pattern, target) = (self.one_of(PATTERNS), self.one_of(TARGETS));
                let flags = ["", "", "last", "last", "break", "break", "redirect", "permanent"];
                format!("rewrite '{pattern}' {target} {};", self.one_of(&flags))
            }
        }
    }

    fn answer(&mut self) -> String {
        let redirect = match self.is_odd {
            true => "return 307 https://$host$request_uri;",
            false => "return 307 /moved/$1$is_args$args;",
        };
        let text = "return 200 'text $uri $args $v $1 $scheme $server_protocol';";
        self.one_of(&["", "", "", "", "return 410;", redirect, text]).into()
    }

    fn header(&mut self, value: &str) -> String {
        let always = self.one_of(&["", "always"]);
        format!("add_header X-Added {value}-{}$v {always};\n", self.random.random_range(0..100))
    }

    fn access(&mut self) -> String {
        let rules = ["deny all;\n", "allow 127.0.0.0/8; deny all;\n", "deny 192.0.2.1;\n"];
        if self.random.random_bool(0.12) { self.one_of(&rules).into() } else { String::new() }
    }

    fn one_of<'t>(&mut self, choices: &[&'t str]) -> &'t str {
        choices.choose(&mut self.random).unwrap()
    }
}
