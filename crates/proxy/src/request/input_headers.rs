//! Lets a route's snippets change the request's own headers, before its guards are asked.

use std::mem;

use lodesman_http::{Headers, header};
use lodesman_route::{Budget, Reply, policy::headers::InputHeader};

use super::RequestContext;

/// The request as it was before a snippet changed its headers.
pub(crate) struct Unedited {
    pub headers: Headers,
    has_id: bool,
    set_by_rules: usize,
}

impl RequestContext {
    /// Returns `None` if the route has no such rule.
    #[inline]
    pub fn edit_headers(&mut self) -> Result<Option<Box<Unedited>>, Reply> {
        if self.response_rules().all(|level| level.input.is_empty()) {
            return Ok(None);
        }
        self.apply_input_rules().map(Some)
    }

    pub fn undo_edits(&mut self, unedited: Unedited) {
        (self.head.headers, self.has_id) = (unedited.headers, unedited.has_id);
        self.extras().set_by_rules.truncate(unedited.set_by_rules);
    }

    fn apply_input_rules(&mut self) -> Result<Box<Unedited>, Reply> {
        let (budget, head) = (Budget::open(), self.routed_head());
        let rules = self.response_rules().flat_map(|level| &level.input);
        let (edited, set) = InputHeader::apply_all(rules, &self.scope(&head));
        budget.check()?;
        let (has_id, set_by_rules) = (self.has_id, self.extras().set_by_rules.len());
        self.has_id = edited.get(&header::X_REQUEST_ID).is_some_and(|id| !id.is_empty());
        self.extras().set_by_rules.extend(set);
        let headers = mem::replace(&mut self.head.headers, edited);
        Ok(Box::new(Unedited { headers, has_id, set_by_rules }))
    }
}
