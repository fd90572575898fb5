//! Works out what an order means for each route: the share that every Service should end up with.
//!
//! For example, `shift new=5` means 5% for `new` and 95% for the stable Service, on every route
//! that lists `new`.

use std::collections::{BTreeMap, BTreeSet};

use lodesman_objects::Name;

use super::{Order, State};
use crate::{
    Percent,
    layout::Group,
    record::{Phase, Release},
};

pub(super) struct Targets<'s> {
    pub routes: Vec<Target<'s>>,
    /// This is a promotion or a rollback. One Service gets everything, so rules that lead elsewhere
    /// must go.
    pub is_final: bool,
    pub summary: String,
    /// A shorter form of the summary, for the page's charts.
    pub mark: String,
    pub notes: Vec<String>,
    /// `None` leaves the record's releases as they are.
    phase: Option<Phase>,
}

pub(super) struct Target<'s> {
    pub group: &'s Group,
    /// The share of every Service of the route, including those that get none.
    pub shares: BTreeMap<&'s Name, Percent>,
    /// The member that gets what the order leaves over, if any.
    pub takes_rest: Option<&'s Name>,
    stable: &'s Name,
}

impl<'s> Targets<'s> {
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
        self.routes.iter().any(|target| target.group.members.contains(service))
    }

    /// Whether this is a rollback that leaves the Service without a share on all of these routes.
    pub fn withdraws(&self, service: &Name) -> bool {
        let mut shares = self.routes.iter().filter_map(|target| target.shares.get(service));
        self.phase == Some(Phase::RolledBack)
            && self.holds(service)
            && shares.all(|share| *share == Percent::NONE)
    }

    /// The Services that had traffic before a promotion, and have none after it.
    pub fn retired(&self, state: &State) -> Vec<Name> {
        let retired = self.routes.iter().filter(|_| self.phase == Some(Phase::Promoted));
        let retired = retired.flat_map(|target| {
            let idle = target.shares.iter().filter(|(_, share)| **share == Percent::NONE);
            let idle = idle.map(|(name, _)| *name);
            idle.filter(|name| *name == target.stable || state.share(target.group, name) > 0.0)
        });
        retired.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Updates the record's list of releases: the entries for these routes are replaced by one new
    /// entry.
    pub fn enter_in(&self, releases: &mut Vec<Release>) {
        let Some(phase) = self.phase else { return };
        releases.retain(|release| {
            self.routes.iter().all(|target| release.previous_among(&target.group.members).is_none())
        });
        let from: BTreeSet<_> = self.routes.iter().map(|target| target.stable.clone()).collect();
        let others = || {
            self.routes
                .iter()
                .flat_map(|target| &target.shares)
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
        // If the order names the stable Service beside a new one, the routes that only the stable
        // Service is on stay as they are.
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
            groups.map(|group| Target::shifted(group, shares, state.stable(group, &named), state));
        let routes = routes.collect::<Result<Vec<_>, _>>()?;
        let listed = |shares: Vec<(&Name, Percent)>| {
            shares
                .iter()
                .map(|(name, share)| format!("{name} {share}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let asked: Vec<_> = shares.iter().map(|(name, share)| (name, *share)).collect();
        let rests =
            routes.iter().filter_map(|target| target.shares.get_key_value(target.takes_rest?));
        let rests: BTreeSet<_> = rests.map(|(name, share)| (*name, *share)).collect();
        let summary = listed(asked.iter().copied().chain(rests).collect());
        let dropped = routes.iter().flat_map(|target| {
            target.group.members.iter().filter(|member| {
                !named.contains(member)
                    && target.takes_rest != Some(member)
                    && state.share(target.group, member) > 0.0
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
            .map(|group| Target::all_to(group, service, state.stable(group, &[service])))
            .collect();
        let phase = match routes.iter().all(|target| target.stable == service) {
            false => Some(Phase::Promoted),
            // Promoting the stable Service cancels the release. It is recorded as a rollback, so
            // that a later rollback does not switch to the cancelled version.
            true if routes.iter().any(|target| state.previous_stable(target.group).is_some()) => {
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
            None => targets(&|group| state.previous_stable(group)),
        };
        if found.is_empty() {
            found = targets(&|group| latest?.previous_among(&group.members));
        }
        let is_guessed = found.is_empty();
        if is_guessed {
            let guess = |group| {
                Ok((group, state.obviously_stable(group).ok_or_else(|| not_obvious(group, state))?))
            };
            found = state.groups.iter().map(guess).collect::<Result<_, String>>()?;
        }
        if found.is_empty() {
            return Err("no rule has several Services; name the one to go back to with --to".into());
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
                .map(|(group, stable)| Target::all_to(group, stable, stable))
                .collect(),
            is_final: true,
            summary: format!("rolled back to {names}, which {gets} every request"),
            mark: format!("back to {names}"),
            notes: Vec::from_iter(is_guessed.then_some(note)),
            phase: Some(Phase::RolledBack),
        }
    }
}

impl<'s> Target<'s> {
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
