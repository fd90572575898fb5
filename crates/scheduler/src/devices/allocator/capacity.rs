//! How much of a device's capacity a request takes, under the capacity's request policy.

use std::borrow::Cow;

use lodesman_objects::devices::{Alternative, Amount, Capacity, CapacityPolicy, Notation};

/// `None` if the policy allows no amount as large as the one asked for.
pub(super) fn demand<'a>(
    asked: &'a Alternative,
    capacity: &'a Capacity,
) -> Option<Cow<'a, Amount>> {
    let amount = asked.capacity.iter().find(|(name, _)| *name == capacity.written_name);
    match (amount, capacity.policy.as_deref()) {
        (Some((_, amount)), Some(policy)) => round_up(amount, policy),
        (Some((_, amount)), None) => Some(Cow::Borrowed(amount)),
        (None, policy) => Some(Cow::Borrowed(
            policy.and_then(|it| it.default.as_ref()).unwrap_or(&capacity.value),
        )),
    }
}

fn round_up<'a>(amount: &'a Amount, policy: &'a CapacityPolicy) -> Option<Cow<'a, Amount>> {
    if !policy.values.is_empty() {
        return policy.values.iter().find(|it| it.quantity >= amount.quantity).map(Cow::Borrowed);
    }
    let rounded = match (&policy.min, &policy.step) {
        (Some(min), _) if amount.quantity < min.quantity => Cow::Borrowed(min),
        (Some(min), Some(step)) => Cow::Owned(Amount::new(
            amount.quantity.round_up(min.quantity, step.quantity),
            Notation::Binary,
        )),
        _ => Cow::Borrowed(amount),
    };
    policy.max.as_ref().is_none_or(|max| rounded.quantity <= max.quantity).then_some(rounded)
}
