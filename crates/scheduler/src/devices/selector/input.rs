//! The `device` variable, which is all that a selector sees.

use std::collections::{BTreeMap, HashMap};

use cel::{
    Env, ExecutionError,
    common::{
        traits::{Container, Indexer, Iterable, Sizer},
        types::{CelBool, CelInt, CelList, CelMap, CelMapKey, CelString, DYN_TYPE, MAP_TYPE, Type},
        value::{CowVal, Val},
    },
};
use lodesman_objects::devices::{Attribute, Device, QualifiedName};

use super::{
    functions::{Declared, Opaque, argument, function, last, list},
    quantity, version,
};

pub const VARIABLE: &str = "device";
pub const FIELDS: [&str; 4] = ["driver", "attributes", "capacity", "allowMultipleAllocations"];
/// Returns its argument. A map is made to give its keys in order, so that a loop over it has the
/// same result and cost every time.
pub const IN_ORDER: &str = "@inOrder";

type Boxed = Box<dyn Val>;

pub fn device(driver: &str, device: &Device) -> Result<Boxed, String> {
    let attributes = device.attributes.iter().map(|(name, value)| (name, attribute(value)));
    let capacities = device.capacities.iter().map(|capacity| {
        let amount = quantity::parse(&capacity.value.written);
        (&capacity.name, amount.map(|amount| Box::new(Opaque(amount)) as Boxed))
    });
    let values: [Boxed; 4] = [
        Box::new(CelString::from(driver.to_owned())),
        by_domain(attributes)?,
        by_domain(capacities)?,
        Box::new(CelBool::from(device.is_shareable)),
    ];
    Ok(Box::new(map(FIELDS.into_iter().zip(values))))
}

fn attribute(value: &Attribute) -> Result<Boxed, String> {
    Ok(match value {
        Attribute::Bool(value) => Box::new(CelBool::from(*value)),
        Attribute::Int(value) => Box::new(CelInt::from(*value)),
        Attribute::Text(text) => Box::new(CelString::from(text.to_string())),
        Attribute::Version(text) => Box::new(Opaque(version::parse(text)?)),
        Attribute::List(items) => {
            Box::new(CelList::from(items.iter().map(attribute).collect::<Result<Vec<_>, _>>()?))
        }
    })
}

fn by_domain<'a>(
    values: impl Iterator<Item = (&'a QualifiedName, Result<Boxed, String>)>,
) -> Result<Boxed, String> {
    let mut domains = BTreeMap::<&str, Vec<(&str, Boxed)>>::new();
    for (QualifiedName { domain, id }, value) in values {
        let value = value.map_err(|error| format!("{domain}/{id}: {error}"))?;
        domains.entry(domain).or_default().push((id, value));
    }
    let domains = domains.into_iter().map(|(name, ids)| (name, Box::new(map(ids)) as Boxed));
    Ok(Box::new(OrderedMap { defaults_to_empty: true, ..OrderedMap::new(map(domains)) }))
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Boxed)>) -> CelMap<'static> {
    let key = |name: &str| CelMapKey::String(name.to_owned().into());
    entries.into_iter().map(|(name, value)| (key(name), value)).collect::<HashMap<_, _>>().into()
}

pub fn declare(env: &mut Env) -> Declared {
    function(env, IN_ORDER, &[&DYN_TYPE], |range| match argument::<CelMap>(&range, 0) {
        Ok(map) => Ok(CowVal::owned(OrderedMap::new(map.clone()))),
        Err(_) => last(range),
    })
}

#[derive(Clone, Debug)]
struct OrderedMap<'v> {
    entries: CelMap<'v>,
    keys: CelList<'v>,
    /// An unknown key gives an empty map, as an unknown domain does.
    defaults_to_empty: bool,
}

impl<'v> OrderedMap<'v> {
    fn new(entries: CelMap<'v>) -> Self {
        let mut keys: Vec<_> = entries.keys().collect();
        keys.sort();
        let keys = list(keys.into_iter().map(|key| key.inner().clone_as_boxed()));
        Self { entries, keys, defaults_to_empty: false }
    }
}

impl Val for OrderedMap<'_> {
    fn get_type(&self) -> &Type {
        self.entries.get_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(&self.entries)
    }

    fn as_indexer<'b, 'w>(&'b self) -> Option<&'b (dyn Indexer + 'w)>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn as_iterable<'b, 'w>(&'b self) -> Option<&'b (dyn Iterable + 'w)>
    where
        Self: 'w,
    {
        Some(&self.keys)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(&self.entries)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.equals(&self.entries)
    }

    fn clone_as_boxed<'w>(&self) -> Box<dyn Val + 'w>
    where
        Self: 'w,
    {
        Box::new(self.clone())
    }
}

impl Indexer for OrderedMap<'_> {
    fn get<'b, 'w>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'w>, ExecutionError>
    where
        Self: 'w,
    {
        match Indexer::get(&self.entries, key) {
            Err(ExecutionError::NoSuchKey(_)) if self.defaults_to_empty => {
                Ok(CowVal::owned(CelMap::default()))
            }
            found => found,
        }
    }

    fn steal<'w>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'w>, ExecutionError>
    where
        Self: 'w,
    {
        self.get(key).map(CowVal::into_owned)
    }
}
