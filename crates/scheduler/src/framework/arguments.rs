//! How a plugin takes arguments from a profile's `pluginConfig`.
//!
//! The plugin declares the fields with [`args!`] and checks them in [`Args::complete`]. That stores
//! a value of a type of the plugin's own in the profile's [`Arguments`], from which the plugin is
//! later built.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt::Debug,
    sync::Arc,
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::config_file::{Location, Version, VersionedField};

/// One plugin's `args`, as the user wrote them.
pub(crate) trait Args: Default + DeserializeOwned + Serialize {
    /// The first version of the configuration in which the plugin takes arguments.
    const SINCE: Version = Version::V1Alpha1;
    /// The fields that only some versions have.
    const VERSIONED: &[VersionedField] = &[];

    /// Fills in the defaults, reports invalid values through `at`, and stores the result in
    /// `arguments`. `lodesman profiles` shows `self` as this method leaves it.
    fn complete(&mut self, at: &Location, context: &ArgsContext, arguments: &mut Arguments);
}

/// Declares a struct for a plugin's `args`. Each field becomes an `Option` and is spelt in camelCase
/// in the file. Like any Kubernetes object, `args` may also state its `apiVersion` and `kind`.
macro_rules! args {
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        #[derive(Default, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(super) struct $name {
            #[serde(rename = "apiVersion", skip_serializing)]
            _api_version: String,
            #[serde(rename = "kind", skip_serializing)]
            _kind: String,
            $(#[serde(skip_serializing_if = "Option::is_none")] $field: Option<$type>),*
        }
    };
}
pub(crate) use args;

/// What a plugin's defaults may depend on outside its own `args`.
pub(crate) struct ArgsContext<'c> {
    /// The top of the file, for reports about the two fields below.
    pub root: &'c Location<'c>,
    pub version: Version,
    /// Old versions have these two arguments at the top of the file.
    pub hard_pod_affinity_symmetric_weight: Option<i32>,
    pub bind_timeout_seconds: Option<i64>,
    /// The names of the profile's score plugins, as this version spells them.
    pub scorers: Vec<&'static str>,
}

/// An [`Args`] type in a form that can stand in the registry beside those of other plugins.
#[derive(Clone, Copy)]
pub(crate) struct ArgsType {
    pub since: Version,
    /// Decodes and completes the `args`, and returns them with their defaults. It returns `None` if
    /// they do not decode. If the flag is set, invalid values are warnings instead of errors.
    pub read: fn(&Location, bool, &ArgsContext, &mut Arguments) -> Option<Value>,
}

impl ArgsType {
    pub const fn of<T: Args>() -> Self {
        Self { since: T::SINCE, read: read::<T> }
    }
}

fn read<T: Args>(
    at: &Location,
    is_lenient: bool,
    context: &ArgsContext,
    arguments: &mut Arguments,
) -> Option<Value> {
    context.version.check_versioned_fields(at, T::VERSIONED);
    let mut args = at.decode().or_else(|| (!at.is_given()).then(T::default))?;
    args.complete(&at.lenient(is_lenient), context, arguments);
    Some(serde_json::to_value(args).unwrap_or_default())
}

/// The checked arguments of a profile's plugins. It holds one value of each type, so each plugin
/// uses a type of its own. It is read when the plugins are built, and never in a scheduling cycle.
#[derive(Clone, Debug, Default)]
pub struct Arguments(BTreeMap<TypeId, Arc<dyn Stored>>);

/// Lets values of different types be kept in one map, and compared.
trait Stored: Any + Debug + Send + Sync {
    fn equals(&self, other: &dyn Any) -> bool;
}

impl<T: Any + Debug + PartialEq + Send + Sync> Stored for T {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}

impl Arguments {
    /// A copy of the value of this type, or the type's default if none was stored.
    pub fn get<T: Any + Clone + Default>(&self) -> T {
        let stored = self.0.get(&TypeId::of::<T>()).map(|value| &**value as &dyn Any);
        stored.and_then(|value| value.downcast_ref()).cloned().unwrap_or_default()
    }

    pub(crate) fn set<T: Any + Debug + PartialEq + Send + Sync>(&mut self, value: T) {
        self.0.insert(TypeId::of::<T>(), Arc::new(value));
    }

    pub(crate) fn take<T: Any + Clone + Default>(&mut self) -> T {
        let value = self.get();
        self.0.remove(&TypeId::of::<T>());
        value
    }
}

impl PartialEq for Arguments {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
            && self.0.values().zip(other.0.values()).all(|(own, other)| (**own).equals(&**other))
    }
}
