//! How many routes a contender has. Each does [the whole work](super::work).

use lodesman_testkit::HOST;

#[derive(Clone, Copy, PartialEq)]
pub enum Routes {
    One,
    Hosts,
    Paths,
}

impl Routes {
    /// Each host with its paths. The first is always `/` on [`HOST`].
    pub fn by_host(self) -> Vec<(String, Vec<String>)> {
        let (hosts, paths) = match self {
            Self::One => (1, 1),
            Self::Hosts => (10_000, 1),
            Self::Paths => (1, 500),
        };
        let host = |number| match number {
            0 => HOST.to_owned(),
            _ => format!("h{number}.{HOST}"),
        };
        let path = |number| match number {
            0 => "/".to_owned(),
            _ => format!("/api/service-{number}"),
        };
        (0..hosts).map(|number| (host(number), (0..paths).map(path).collect())).collect()
    }
}
