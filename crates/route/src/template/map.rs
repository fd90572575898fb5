//! A variable whose value is looked up in a table, as nginx's `map` and `geo` define one.
//!
//! This is only the data, and `scope::maps` reads it for a request. A template holds the maps that
//! it reads, and a map holds its templates, so maps cannot form a cycle.

mod addresses;
mod keys;

use std::{collections::BTreeSet, sync::Arc};

pub use self::{addresses::AddressKeys, keys::TextKeys};
use super::Template;
use crate::name::Name;

/// The longest chain of maps that read each other. The limit is nginx's.
pub const DEPTH_LIMIT: usize = 100;

#[derive(Debug)]
pub struct Map {
    /// In lower case, without the `$`.
    pub(crate) name: Name,
    pub(crate) lookup: Lookup,
    /// The variables that a snippet has to set for it, also by way of other maps.
    pub(super) needs: Box<[Name]>,
    pub(super) reads_response: bool,
    depth: usize,
}

/// Where a map's value comes from.
#[derive(Debug)]
pub enum Lookup {
    Table {
        search: Arc<Search>,
        /// The keys of the search give indexes into this.
        values: Vec<Template>,
        default: Template,
        /// The value is worked out at each use, and not kept for the rest of the request.
        is_volatile: bool,
    },
    /// The variable is a named group in the expressions of other maps.
    Group(Vec<Arc<Search>>),
}

/// What a map looks up, and among which keys.
#[derive(Debug)]
pub struct Search {
    pub source: Template,
    pub keys: Keys,
}

#[derive(Debug)]
pub enum Keys {
    Text(TextKeys),
    Addresses(AddressKeys),
}

impl Map {
    pub fn new(name: Name, lookup: Lookup) -> Result<Self, String> {
        let templates: Vec<&Template> = match &lookup {
            Lookup::Table { search, values, default, .. } => {
                values.iter().chain([&search.source, default]).collect()
            }
            Lookup::Group(searches) => searches.iter().map(|search| &search.source).collect(),
        };
        let inner = templates.iter().flat_map(|template| template.maps());
        let depth = 1 + inner.map(|map| map.depth).max().unwrap_or(0);
        if depth > DEPTH_LIMIT {
            return Err(format!("maps may read each other {DEPTH_LIMIT} deep"));
        }
        let needs: BTreeSet<_> = templates.iter().flat_map(|it| it.custom_variables()).collect();
        let needs = needs.into_iter().cloned().collect();
        let reads_response = templates.iter().any(|template| template.reads_response());
        Ok(Self { name, lookup, needs, reads_response, depth })
    }

    pub(super) fn is_group(&self) -> bool {
        matches!(self.lookup, Lookup::Group(_))
    }
}

/// A map equals only itself, since comparing whole tables could take long.
impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
