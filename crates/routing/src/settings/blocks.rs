//! The clients that are refused on every host.

use http::{HeaderValue, StatusCode, header};

use crate::{
    Reply, RequestHead, Settings,
    annotations::{Declaration, declare, set, value::*},
    pattern::{Case, Pattern, StepLimit},
    ranges::Ranges,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Blocks {
    addresses: Ranges,
    user_agents: Vec<Entry>,
    referers: Vec<Entry>,
}

#[derive(Clone, Debug)]
enum Entry {
    Whole(String),
    Pattern(Pattern),
}

pub(super) static KEYS: &[Declaration<Settings>] = &[
    declare::<Settings>(
        "block-cidrs",
        "",
        "The addresses and ranges, separated by commas, that get 403.",
        |settings, text| set(&mut settings.blocks.addresses, Ranges::parse(text)),
    )
    .guards_route(),
    declare::<Settings>(
        "block-user-agents",
        "",
        "Likewise for `User-Agent`: whole values in any case, `~EXPRESSION` or `~*EXPRESSION`.",
        |settings, text| set(&mut settings.blocks.user_agents, entries(text)),
    )
    .guards_route(),
    declare::<Settings>("block-referers", "", "Likewise for `Referer`.", |settings, text| {
        set(&mut settings.blocks.referers, entries(text))
    })
    .guards_route(),
];

impl Blocks {
    pub fn by_address(&self, request: &RequestHead) -> Option<Reply> {
        (self.addresses.contains(request.origin.client))
            .then(|| Reply::new(StatusCode::FORBIDDEN, "`block-cidrs` holds the address"))
    }

    /// The key of a list that has to see a request's headers.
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
            let lines = request.headers.get_all(&name).into_iter().map(HeaderValue::as_bytes);
            let missing = (!request.headers.contains_key(&name)).then_some(&b""[..]);
            let verdicts =
                lines.chain(missing).flat_map(|line| entries.iter().map(|it| it.matches(line)));
            for verdict in verdicts {
                match verdict {
                    Ok(false) => {}
                    Ok(true) => return Some(Reply::new(StatusCode::FORBIDDEN, reason)),
                    Err(limit) => return Some(limit.into()),
                }
            }
        }
        None
    }
}

impl Entry {
    fn matches(&self, value: &[u8]) -> Result<bool, StepLimit> {
        match self {
            Self::Whole(text) => Ok(value.eq_ignore_ascii_case(text.as_bytes())),
            Self::Pattern(pattern) => pattern.is_match(value),
        }
    }
}

fn entries(text: &str) -> Result<Vec<Entry>, Invalid> {
    let entry = |text: &str| match marked_pattern(unquoted(text), Case::Sensitive) {
        Some(pattern) => pattern.map(Entry::Pattern),
        None => Ok(Entry::Whole(unquoted(text).into())),
    };
    list(text).map(entry).collect()
}
