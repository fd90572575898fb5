//! The shares that an order asks for, route by route.

use std::collections::{BTreeMap, BTreeSet};

use lodesman_objects::Name;

use super::{Order, State};
use crate::{
    Percent,
    layout::Group,
    record::{Phase, Release},
};

pub(super) struct Aims<'s> {
    pub routes: Vec<Aim<'s>>,
    /// Everything goes to one Service, so no rule may lead elsewhere.
    pub is_final: bool,
    pub summary: String,
    /// Shorter, for a chart.
    pub mark: String,
    pub notes: Vec<String>,
    /// `None` leaves the record's releases as they are.
    phase: Option<Phase>,
}

pub(super) struct Aim<'s> {
    pub group: &'s Group,
    /// Of every member.
    pub shares: BTreeMap<&'s Name, Percent>,
    /// The member that gets what the order leaves over, if any.
    pub takes_rest: Option<&'s Name>,
    stable: &'s Name,
}

impl<'s> Aims<'s> {
    pub fn of(order: &Order, state: &'s State) -> Result<Self, String> {
        match order {
            Order::Shift(shares) => Self::shift(shares, state),
            Order::Step(service, share) => Self::shift(&[(service.clone(), *share)], state),
            Order::Pass(service) => Ok(Self::unchanged(
                format!("{service} passed its last step, and waits for a promotion"),
                format!("{service} passed"),
            )),
            Order::Hold(service) => Ok(Self::unchanged(
                format!("the run of {service} stopped, and the shares stay"),
                format!("{service} stopped"),
            )),
            Order::Promote(service) => Self::promote(service, state),
            Order::Rollback(service) => Self::rollback(service.as_ref(), state),
            Order::Withdraw(service) => {
                let groups = state.groups_of(service)?.into_iter();
                Ok(Self::back_to(
                    groups.map(|group| (group, state.stable(group, &[service]))).collect(),
                    false,
                ))
            }
        }
    }

    pub fn holds(&self, service: &Name) -> bool {
        self.routes.iter().any(|aim| aim.group.members.contains(service))
    }

    /// The Services that had traffic before a promotion, and have none after it.
    pub fn retired(&self, state: &State) -> Vec<Name> {
        let retired = self.routes.iter().filter(|_| self.phase == Some(Phase::Promoted));
        let retired = retired.flat_map(|aim| {
            let idle = aim.shares.iter().filter(|(_, share)| **share == Percent::NONE);
            let idle = idle.map(|(name, _)| *name);
            idle.filter(|name| *name == aim.stable || state.share(aim.group, name) > 0.0)
        });
        retired.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Replaces the releases of these routes.
    pub fn enter_in(&self, releases: &mut Vec<Release>) {
        let Some(phase) = self.phase else { return };
        releases.retain(|release| {
            self.routes.iter().all(|aim| release.origin_among(&aim.group.members).is_none())
        });
        let from: BTreeSet<_> = self.routes.iter().map(|aim| aim.stable.clone()).collect();
        let others = || {
            self.routes
                .iter()
                .flat_map(|aim| &aim.shares)
                .filter(|(name, _)| !from.contains(**name))
        };
        let are_all_idle = others().all(|(_, share)| *share == Percent::NONE);
        let to = others().filter(|(_, share)| are_all_idle || **share > Percent::NONE);
        let to: BTreeSet<_> = to.map(|(name, _)| Name::clone(name)).collect();
        releases.push(Release {
            to: to.into_iter().collect(),
            from: from.into_iter().collect(),
            phase,
        });
    }

    fn unchanged(summary: String, mark: String) -> Self {
        Self { routes: Vec::new(), is_final: false, summary, mark, notes: Vec::new(), phase: None }
    }

    fn shift(shares: &[(Name, Percent)], state: &'s State) -> Result<Self, String> {
        let named: Vec<_> = shares.iter().map(|(name, _)| name).collect();
        let mut holding = Vec::new();
        for (index, name) in named.iter().enumerate() {
            if named[..index].contains(name) {
                return Err(format!("{name} is named twice"));
            }
            holding.extend(state.groups_of(name)?);
        }
        // Naming the stable Service as well does not draw in its other routes.
        let has_new = |group: &&Group| {
            group
                .members
                .iter()
                .any(|member| named.contains(&member) && member != state.stable(group, &named))
        };
        if holding.iter().any(has_new) {
            holding.retain(has_new);
        }
        let groups = state
            .groups
            .iter()
            .filter(|group| holding.iter().any(|each| each.route == group.route));
        let routes =
            groups.map(|group| Aim::shifted(group, shares, state.stable(group, &named), state));
        let routes = routes.collect::<Result<Vec<_>, _>>()?;
        let listed = |shares: Vec<(&Name, Percent)>| {
            shares
                .iter()
                .map(|(name, share)| format!("{name} {share}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let asked: Vec<_> = shares.iter().map(|(name, share)| (name, *share)).collect();
        let rests = routes.iter().filter_map(|aim| aim.shares.get_key_value(aim.takes_rest?));
        let rests: BTreeSet<_> = rests.map(|(name, share)| (*name, *share)).collect();
        let summary = listed(asked.iter().copied().chain(rests).collect());
        let dropped = routes.iter().flat_map(|aim| {
            aim.group.members.iter().filter(|member| {
                !named.contains(member)
                    && aim.takes_rest != Some(member)
                    && state.share(aim.group, member) > 0.0
            })
        });
        let notes = BTreeSet::from_iter(dropped)
            .into_iter()
            .map(|name| format!("{name} is neither named nor stable, so its share falls to 0"))
            .collect();
        Ok(Self {
            routes,
            is_final: false,
            summary,
            mark: listed(asked),
            notes,
            phase: Some(Phase::Shifting),
        })
    }

    fn promote(service: &Name, state: &'s State) -> Result<Self, String> {
        let groups = state.groups_of(service)?.into_iter();
        let routes: Vec<_> = groups
            .map(|group| Aim::all_to(group, service, state.stable(group, &[service])))
            .collect();
        let phase = match routes.iter().all(|aim| aim.stable == service) {
            false => Some(Phase::Promoted),
            // That calls a release off, and a later rollback must not bring it back.
            true if routes.iter().any(|aim| state.origin(aim.group).is_some()) => {
                Some(Phase::RolledBack)
            }
            true => None,
        };
        let summary = format!("promoted {service}, which gets every request");
        Ok(Self {
            routes,
            is_final: true,
            summary,
            mark: format!("{service} promoted"),
            notes: Vec::new(),
            phase,
        })
    }

    fn rollback(named: Option<&Name>, state: &'s State) -> Result<Self, String> {
        let targets = |find: &dyn Fn(&'s Group) -> Option<&'s Name>| {
            state.groups.iter().filter_map(|group| Some((group, find(group)?))).collect::<Vec<_>>()
        };
        let latest = state.record.releases.last();
        let mut found = match named {
            Some(name) => state
                .groups_of(name)
                .map(|_| targets(&|group| group.members.iter().find(|it| *it == name)))?,
            None => targets(&|group| state.origin(group)),
        };
        if found.is_empty() {
            found = targets(&|group| latest?.origin_among(&group.members));
        }
        let is_guessed = found.is_empty();
        if is_guessed {
            let guess = |group| {
                Ok((group, state.obviously_stable(group).ok_or_else(|| not_obvious(group, state))?))
            };
            found = state.groups.iter().map(guess).collect::<Result<_, String>>()?;
        }
        Ok(Self::back_to(found, is_guessed))
    }

    fn back_to(found: Vec<(&'s Group, &'s Name)>, is_guessed: bool) -> Self {
        let names: BTreeSet<_> = found.iter().map(|(_, name)| &***name).collect();
        let gets = if names.len() == 1 { "gets" } else { "get" };
        let names = Vec::from_iter(names).join(" and ");
        let note = format!(
            "no record names the stable Service, so it is taken to be {names}; --to names another"
        );
        Self {
            routes: found
                .into_iter()
                .map(|(group, stable)| Aim::all_to(group, stable, stable))
                .collect(),
            is_final: true,
            summary: format!("rolled back to {names}, which {gets} every request"),
            mark: format!("back to {names}"),
            notes: Vec::from_iter(is_guessed.then_some(note)),
            phase: Some(Phase::RolledBack),
        }
    }
}

impl<'s> Aim<'s> {
    fn all_to(group: &'s Group, service: &Name, stable: &'s Name) -> Self {
        let share = |member| (member, if member == service { Percent::ALL } else { Percent::NONE });
        Self { group, shares: group.members.iter().map(share).collect(), takes_rest: None, stable }
    }

    fn shifted(
        group: &'s Group,
        asked: &[(Name, Percent)],
        stable: &'s Name,
        state: &State,
    ) -> Result<Self, String> {
        let asked_of =
            |member: &Name| asked.iter().find(|(name, _)| name == member).map(|(_, share)| *share);
        let mut shares: BTreeMap<_, _> = group
            .members
            .iter()
            .map(|member| (member, asked_of(member).unwrap_or_default()))
            .collect();
        let rest = Percent::rest(shares.values().copied());
        let rest =
            rest.ok_or_else(|| format!("the shares on {} add up to more than 100%", group.route))?;
        let unnamed = group.members.iter().filter(|member| asked_of(member).is_none());
        let serving: Vec<_> = unnamed.filter(|member| state.share(group, member) > 0.0).collect();
        let takes_rest = match serving[..] {
            _ if asked_of(stable).is_none() => Some(stable),
            _ if rest == Percent::NONE => None,
            [only] => Some(only),
            _ => {
                return Err(format!(
                    "{stable} is the stable Service, and nobody is left to take the other {rest}; name who does"
                ));
            }
        };
        shares.extend(takes_rest.map(|member| (member, rest)));
        Ok(Self { group, shares, takes_rest, stable })
    }
}

fn not_obvious(group: &Group, state: &State) -> String {
    let shares = group
        .members
        .iter()
        .map(|name| format!("{name} has {:.0}%", 100.0 * state.share(group, name)));
    let shares = shares.collect::<Vec<_>>().join(", ");
    format!(
        "no record names the stable Service of {}, and none is obvious ({shares}); name it with --to",
        group.route
    )
}
