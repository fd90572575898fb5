//! Guesses which member an unknown name stands for.
//!
//! A wrong guess could gate the stable version and so send everyone to the new one. So one member
//! is named only when it is clearly the nearest.

use lodesman_objects::Name;

use super::grammar::Meant;

/// This is twice the length of the longest Service name, so a longer word cannot be a typo of one.
const LONGEST_COMPARED: usize = 126;

pub(super) fn owner_of_rule(typed: &str, members: &[&Name]) -> Meant {
    let typed = typed.to_ascii_lowercase();
    let Some((best, shortest)) = nearest(&typed, members) else { return Meant::Anybody };
    if shortest == 0 {
        return Meant::Member(best.clone());
    }
    // `v11` is nearer to `v1` than to `v2`, but that says nothing about which version was meant.
    let namesakes = members.iter().filter(|member| letters(member).eq(letters(&typed)));
    let namesakes: Vec<_> = namesakes.map(|&member| member.clone()).collect();
    if !namesakes.is_empty() {
        return Meant::OneOf(namesakes);
    }
    if !is_near(&typed, best) {
        return Meant::Anybody;
    }
    // Names share long beginnings, so `shop-front-next` is near to `shop-front` by chance. To rule
    // out another member, the lead over it must be more than half of what tells the two apart.
    let is_in_the_running = |other: &Name| match distance(&typed, other) - shortest {
        0 => true,
        lead => shortest > 1 && 2 * lead <= distance(best, other),
    };
    let rivals = members.iter().filter(|member| is_in_the_running(member));
    let rivals: Vec<_> = rivals.map(|&member| member.clone()).collect();
    let has_other_number = digits(best).next().is_some() && !digits(best).eq(digits(&typed));
    match rivals.len() > 1 || has_other_number {
        true => Meant::OneOf(rivals),
        false => Meant::Member(best.clone()),
    }
}

/// A broken weight affects all the unlisted members of a group, so only the groups are guessed.
pub(super) fn owner_of_weight(typed: &str, unweighted: &[&Name]) -> Meant {
    match owner_of_rule(typed, unweighted) {
        Meant::Member(member) => Meant::OneOf(vec![member]),
        vaguer => vaguer,
    }
}

pub(super) fn hint(typed: &str, members: &[&Name]) -> Option<String> {
    let typed = typed.to_ascii_lowercase();
    let (best, _) = nearest(&typed, members)?;
    Some(match is_near(&typed, best) {
        true => format!("did you mean `{best}`?"),
        false => format!("the nearest name is `{best}`"),
    })
}

/// The nearest member and its distance. In a tie the last wins, because new versions are usually
/// listed after the stable one.
fn nearest<'m>(typed: &str, members: &[&'m Name]) -> Option<(&'m Name, usize)> {
    if typed.len() > LONGEST_COMPARED {
        return None;
    }
    let measured = members.iter().rev().map(|&member| (member, distance(typed, member)));
    measured.min_by_key(|(_, distance)| *distance)
}

/// At least half of the longer name is right.
fn is_near(typed: &str, member: &str) -> bool {
    2 * distance(typed, member) <= typed.len().max(member.len())
}

/// How many characters must be added, removed, replaced or swapped, ignoring case.
fn distance(left: &str, right: &str) -> usize {
    strsim::osa_distance(&left.to_ascii_lowercase(), &right.to_ascii_lowercase())
}

fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|c| !c.is_ascii_digit())
}

fn digits(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(char::is_ascii_digit)
}
