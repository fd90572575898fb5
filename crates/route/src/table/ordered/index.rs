//! Narrows a long list of rules to those whose path can match, so that the rest are not tried.
//!
//! The candidates are still tried in the list's order, so the index changes no outcome.

use foldhash::HashMap;
use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

use super::{OrderedRule, PathMatch};

/// Up to this many rules, trying each is quicker than a lookup.
const SCAN_LIMIT: usize = 4;

type ByPath = HashMap<Box<[u8]>, Positions>;
/// Positions in the list of rules, in rising order.
type Positions = SmallVec<[usize; 1]>;

#[derive(Debug, Default)]
pub struct PathIndex {
    exact: ByPath,
    /// Keyed without a final slash.
    prefixes: ByPath,
    /// The lengths of those keys, in rising order.
    prefix_lengths: Vec<usize>,
    /// An expression may match any path.
    expressions: Positions,
}

impl PathIndex {
    /// `None` if the list is too short to gain from an index.
    pub(crate) fn of(rules: &[OrderedRule]) -> Option<Box<Self>> {
        if rules.len() <= SCAN_LIMIT {
            return None;
        }
        let mut index = Self::default();
        let key = |text: &str| percent_decode_str(text).collect::<Box<[u8]>>();
        for (position, rule) in rules.iter().enumerate() {
            let positions = match &rule.path {
                PathMatch::Exact(text) => index.exact.entry(key(text)).or_default(),
                PathMatch::Prefix(text) => {
                    index.prefixes.entry(key(text.trim_end_matches('/'))).or_default()
                }
                PathMatch::Regex(_) => &mut index.expressions,
            };
            positions.push(position);
        }
        index.prefix_lengths = index.prefixes.keys().map(|key| key.len()).collect();
        index.prefix_lengths.sort_unstable();
        index.prefix_lengths.dedup();
        index.prefix_lengths.shrink_to_fit();
        Some(Box::new(index))
    }

    /// The positions of the rules that could match a normalised path, in rising order.
    pub(super) fn candidates(&self, path: &[u8]) -> impl Iterator<Item = usize> {
        let lengths = self.prefix_lengths.iter().take_while(|&&length| length <= path.len());
        let prefixes = lengths
            .filter(|&&length| matches!(path.get(length), None | Some(b'/')))
            .filter_map(|&length| self.prefixes.get(&path[..length]));
        let lists = prefixes.chain(self.exact.get(path)).chain([&self.expressions]);
        let mut lists: SmallVec<[&[usize]; 8]> = lists.map(|list| &list[..]).collect();
        std::iter::from_fn(move || {
            let list = lists.iter_mut().filter(|it| !it.is_empty()).min_by_key(|it| it[0])?;
            list.split_off_first().copied()
        })
    }
}
