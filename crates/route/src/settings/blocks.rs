//! The clients that are refused on every host.

use http::StatusCode;
use lodesman_http::header;

use crate::{
    budget::StepLimit, pattern::Pattern, ranges::Ranges, reply::Reply, request::RequestHead,
};

#[derive(Clone, Debug, Default)]
pub struct Blocks {
    pub addresses: Ranges,
    pub user_agents: Vec<BlockedValue>,
    pub referers: Vec<BlockedValue>,
}

#[derive(Clone, Debug)]
pub enum BlockedValue {
    Whole(String),
    Pattern(Pattern),
}

impl Blocks {
    pub fn by_address(&self, request: &RequestHead) -> Option<Reply> {
        (self.addresses.contains(request.provenance.client))
            .then(|| Reply::new(StatusCode::FORBIDDEN, "`block-cidrs` holds the address"))
    }

    /// The name of a list that is in use and has to see a request's headers, if there is one.
    pub fn reading_key(&self) -> Option<&'static str> {
        let lists = [("block-user-agents", &self.user_agents), ("block-referers", &self.referers)];
        lists.into_iter().find(|(_, list)| !list.is_empty()).map(|(key, _)| key)
    }

    pub fn by_header(&self, request: &RequestHead) -> Option<Reply> {
        let lists = [
            (&self.user_agents, header::USER_AGENT, "`block-user-agents` matches"),
            (&self.referers, header::REFERER, "`block-referers` matches"),
        ];
        for (entries, name, reason) in lists.into_iter().filter(|(list, ..)| !list.is_empty()) {
            // A missing header reads as empty, and a second line must not hide the first.
            let lines = request.headers.get_all(&name);
            let missing = (!request.headers.contains(&name)).then_some(&b""[..]);
            let results =
                lines.chain(missing).flat_map(|line| entries.iter().map(|it| it.matches(line)));
            for result in results {
                match result {
                    Ok(false) => {}
                    Ok(true) => return Some(Reply::new(StatusCode::FORBIDDEN, reason)),
                    Err(limit) => return Some(limit.into()),
                }
            }
        }
        None
    }
}

impl BlockedValue {
    pub fn matches(&self, value: &[u8]) -> Result<bool, StepLimit> {
        match self {
            Self::Whole(text) => Ok(value.eq_ignore_ascii_case(text.as_bytes())),
            Self::Pattern(pattern) => pattern.is_match(value),
        }
    }
}
