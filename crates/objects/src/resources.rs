//! Amounts of CPU, memory and other resources, which pods request and nodes offer.

use crate::Name;

/// An amount of each resource. None is negative, and memory and storage are in bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// In thousandths of a core.
    pub cpu: i64,
    pub memory: i64,
    pub ephemeral_storage: i64,
    /// Extended resources, huge pages and the like, sorted by name.
    pub scalars: Vec<(Name, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ResourceName {
    Cpu,
    Memory,
    EphemeralStorage,
    Scalar(Name),
}

impl Resources {
    #[inline]
    pub fn get(&self, name: &ResourceName) -> i64 {
        match name {
            ResourceName::Cpu => self.cpu,
            ResourceName::Memory => self.memory,
            ResourceName::EphemeralStorage => self.ephemeral_storage,
            ResourceName::Scalar(name) => {
                self.scalars.iter().find(|(each, _)| each == name).map_or(0, |(_, amount)| *amount)
            }
        }
    }

    /// Every amount that is not 0.
    pub fn iter(&self) -> impl Iterator<Item = (ResourceName, i64)> {
        let native = [
            (ResourceName::Cpu, self.cpu),
            (ResourceName::Memory, self.memory),
            (ResourceName::EphemeralStorage, self.ephemeral_storage),
        ];
        let scalars =
            self.scalars.iter().map(|(name, amount)| (ResourceName::Scalar(name.clone()), *amount));
        native.into_iter().chain(scalars).filter(|(_, amount)| *amount != 0)
    }

    pub fn add(&mut self, other: &Self) {
        self.cpu = self.cpu.saturating_add(other.cpu);
        self.memory = self.memory.saturating_add(other.memory);
        self.ephemeral_storage = self.ephemeral_storage.saturating_add(other.ephemeral_storage);
        for (name, amount) in &other.scalars {
            match self.scalars.binary_search_by(|(each, _)| each.cmp(name)) {
                Ok(at) => self.scalars[at].1 = self.scalars[at].1.saturating_add(*amount),
                Err(at) => self.scalars.insert(at, (name.clone(), *amount)),
            }
        }
    }
}

impl ResourceName {
    /// An amount for people: `250m`, `2`, `512Mi`, `1.5Gi`. Bytes are cut to one decimal.
    pub fn show(&self, amount: i64) -> String {
        let is_bytes = matches!(self, Self::Memory | Self::EphemeralStorage)
            || self.as_str().starts_with("hugepages-");
        let units = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)];
        match units.into_iter().find(|(_, shift)| is_bytes && amount >> shift > 0) {
            Some((unit, shift)) => {
                format!("{}{unit}", ((i128::from(amount) * 10) >> shift) as f64 / 10.0)
            }
            None if *self != Self::Cpu => amount.to_string(),
            None if (1..1000).contains(&amount) => format!("{amount}m"),
            None => (amount as f64 / 1000.0).to_string(),
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::EphemeralStorage => "ephemeral-storage",
            Self::Scalar(name) => name,
        }
    }
}

impl From<&str> for ResourceName {
    fn from(name: &str) -> Self {
        let native = [Self::Cpu, Self::Memory, Self::EphemeralStorage];
        native
            .into_iter()
            .find(|each| each.as_str() == name)
            .unwrap_or_else(|| Self::Scalar(name.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::ResourceName;

    #[test]
    fn amounts_are_shown_in_their_units() {
        assert_eq!(
            [0, 250, 2000, 2750].map(|n| ResourceName::Cpu.show(n)),
            ["0", "250m", "2", "2.75"]
        );
        let bytes = [0, 1000, 512 << 20, 3 << 29].map(|n| ResourceName::Memory.show(n));
        assert_eq!(bytes, ["0", "1000", "512Mi", "1.5Gi"]);
        assert_eq!(ResourceName::from("example.com/gpu").show(2048), "2048");
    }
}
