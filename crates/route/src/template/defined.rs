//! The variables that a text may use beside the built-in ones: those that snippets set, and those
//! that maps define.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Template, map::Map, variable::Variable, variable_names};
use crate::name::Name;

/// Clones share the maps, so each Ingress can cheaply add the names that its own snippets set.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    assigned: Vec<Name>,
    /// `None` stands for a map that could not be compiled.
    maps: Arc<HashMap<Name, Option<Arc<Map>>>>,
}

impl Variables {
    /// Texts that are parsed from now on read the map in place of any built-in variable of its name.
    pub fn define(&mut self, map: Map) {
        Arc::make_mut(&mut self.maps).insert(map.name.clone(), Some(Arc::new(map)));
    }

    /// Notes that the map of this name could not be compiled, so that no text may use it.
    pub fn refuse(&mut self, name: Name) {
        Arc::make_mut(&mut self.maps).insert(name, None);
    }

    /// Checks that every variable which the template reads has a definition.
    pub fn check(&self, template: &Template) -> Result<(), String> {
        for variable in template.variables() {
            let Some(name) = variable.needs().iter().find(|name| !self.has(name)) else { continue };
            let fault = match self.maps.contains_key(name) {
                true => "has an error in `http-snippet`",
                false => "is no known variable",
            };
            let name = name.escape_debug();
            return Err(match variable.map() {
                Some(map) => format!("`${}` depends on `${name}`, which {fault}", map.name),
                None => format!("`${name}` {fault}"),
            });
        }
        Ok(())
    }

    /// Whether some snippet sets the variable.
    pub fn is_assigned(&self, name: &str) -> bool {
        self.assigned.iter().any(|each| &**each == name)
    }

    /// Whether the text names a map that has no value to give.
    pub fn has_unusable_map(&self, text: &str) -> bool {
        let mut of_maps = variable_names(text).filter(|name| self.maps.contains_key(name));
        of_maps.any(|name| self.resolve(&name).needs().iter().any(|need| !self.has(need)))
    }

    pub(super) fn resolve(&self, name: &str) -> Variable {
        match self.maps.get_key_value(&*name.to_ascii_lowercase()) {
            // A snippet that sets a variable means its own, and not a group that is named alike.
            Some((name, Some(map))) if map.is_group() && self.assigned.contains(name) => {
                Variable::Custom(name.clone())
            }
            Some((_, Some(map))) => Variable::Mapped(map.clone()),
            // A broken `$http_x` must not fall back to the client's header of that name.
            Some((name, None)) => Variable::Custom(name.clone()),
            None => Variable::named(name),
        }
    }

    fn has(&self, name: &Name) -> bool {
        self.assigned.contains(name) && !matches!(self.maps.get(name), Some(None))
    }
}

/// Adds the names of variables that a snippet sets.
impl Extend<Name> for Variables {
    fn extend<Names: IntoIterator<Item = Name>>(&mut self, names: Names) {
        self.assigned.extend(names);
    }
}
