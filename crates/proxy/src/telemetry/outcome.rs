//! The two labels of a request's metrics that its client can vary: the method and the status.

use http::Method;

/// Any other method is counted as `invalid_method`, as in ingress-nginx.
const METHODS: [&str; 9] =
    ["GET", "POST", "PUT", "DELETE", "HEAD", "PATCH", "OPTIONS", "CONNECT", "TRACE"];
const ANY_METHOD: u8 = u8::MAX;

/// The most outcomes that are counted apart for one route. It takes a backend that answers with
/// any status that it is asked for to reach this.
pub(crate) const OUTCOME_LIMIT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Outcome {
    /// A status, or only its first digit if it stands for a class.
    status: u16,
    method: u8,
}

impl Outcome {
    #[inline]
    pub fn new(method: &Method, status: u16) -> Self {
        let known = METHODS.iter().position(|known| *known == method.as_str());
        Self { status, method: known.unwrap_or(METHODS.len()) as u8 }
    }

    /// The same method, with the class of the status.
    pub fn by_class(self) -> Self {
        Self { status: if self.is_class() { self.status } else { self.status / 100 }, ..self }
    }

    /// What it is counted as when there is no room for it. Only the class of the status is kept,
    /// so that a query for errors still finds it.
    pub fn folded(self) -> Self {
        Self { method: ANY_METHOD, ..self.by_class() }
    }

    /// Whether it is a successful GET, which always has room.
    pub fn is_usual(self) -> bool {
        self.method == 0 && matches!(self.status, 2 | 200)
    }

    pub fn method_label(self) -> &'static str {
        match self.method {
            ANY_METHOD => "other",
            known => METHODS.get(usize::from(known)).unwrap_or(&"invalid_method"),
        }
    }

    pub fn status_label(self) -> String {
        format!("{}{}", self.status, if self.is_class() { "xx" } else { "" })
    }

    fn is_class(self) -> bool {
        self.status < 10
    }
}
