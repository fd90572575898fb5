//! The rules that rewrite the cookies and redirects of a backend which does not know its public
//! address.

use crate::{pattern::Pattern, template::Template};

#[derive(Clone, Debug, Default)]
pub struct Replacements {
    /// In each list, the first rule that matches is applied.
    pub cookie_domains: Vec<Replacement>,
    pub cookie_paths: Vec<Replacement>,
    /// The rules from snippets. They are tried before `redirect_from` and `redirect_to`.
    pub redirects: Vec<Replacement>,
    pub redirect_from: Option<Search>,
    pub redirect_to: Option<Template>,
}

/// What to look for, and what replaces it.
pub type Replacement = (Search, Template);

/// What a replacement looks for in a value.
#[derive(Clone, Debug)]
pub enum Search {
    Prefix(Template),
    /// The whole value, in any case and without a leading dot.
    Domain(Template),
    Pattern(Pattern),
}

impl Replacements {
    pub fn is_empty(&self) -> bool {
        self.cookie_domains.is_empty()
            && self.cookie_paths.is_empty()
            && self.redirects.is_empty()
            && self.redirect_from.is_none()
    }
}
